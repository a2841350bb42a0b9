"""`python -m machines.network.egress DATA_DIR`"""

import signal

signal.pause()
