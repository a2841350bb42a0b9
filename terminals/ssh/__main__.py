"""`python -m terminals.ssh HOST PORT` runs the gateway. `roost up` starts it."""

import asyncio
import sys

import django

django.setup()

from terminals.ssh.server import serve  # noqa: E402  (needs Django to be set up)

asyncio.run(serve(sys.argv[1], int(sys.argv[2])))
