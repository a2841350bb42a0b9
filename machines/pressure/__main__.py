"""python -m machines.pressure DATA_DIR"""

import sys
from pathlib import Path

from machines import logs
from machines.layout import Layout
from machines.pressure.watcher import Watcher

if __name__ == "__main__":
    logs.configure()
    Watcher(Layout(Path(sys.argv[1]))).run()
