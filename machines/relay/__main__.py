"""python -m machines.relay DATA_DIR"""

import asyncio
import resource
import sys
from pathlib import Path

from machines import logs
from machines.layout import Layout
from machines.relay.server import Relay

if __name__ == "__main__":
    logs.configure()
    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))
    asyncio.run(Relay(Layout(Path(sys.argv[1]))).serve())
