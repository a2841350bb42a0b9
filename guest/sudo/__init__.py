"""`sudo` for gVisor, which ignores the setuid bit.

The client sends its arguments, variables and open streams to the agent's socket, and then one byte for each signal.
There a helper checks the caller against the image's sudoers, runs the command, and reports each wait status.
"""

import struct
from signal import SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2

ADDRESS = "\0roost-sudo"
"""Abstract, so that no `rm` can take it away."""
STATUS = struct.Struct("i")
FORWARDED_SIGNALS = (SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2)
