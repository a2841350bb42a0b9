"""`python -m machines.network.egress DATA_DIR`"""

import asyncio
import resource
import sys
from pathlib import Path

from machines import logs
from machines.errors import MachineError
from machines.layout import Layout
from machines.network.egress.server import Server

logs.configure()
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would put secrets on a disk
open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
try:
    asyncio.run(Server(Layout(Path(sys.argv[1])), open_files).run())
except MachineError as error:
    sys.exit(str(error))
