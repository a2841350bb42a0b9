"""python -m machines.relay DATA_DIR"""

import asyncio
import sys
from pathlib import Path

from machines import logs
from machines.layout import Layout
from machines.relay.server import Relay

if __name__ == "__main__":
    logs.configure()
    asyncio.run(Relay(Layout(Path(sys.argv[1]))).serve())
