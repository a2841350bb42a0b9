"""Runs one job that is too heavy for the agent's own process: arguments and outcome are JSON on descriptor 3."""

import errno
import importlib
import json
import signal
import socket
import sys

module, function = sys.argv[1].split(".")
signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that drafts are removed

with socket.socket(fileno=3) as control, control.makefile("rw") as channel:
    job = getattr(importlib.import_module(f"guest.filesystem.{module}"), function)
    try:
        outcome = {"result": job(**json.loads(channel.readline()))}
    except OSError as error:
        outcome = {"error": [error.errno or errno.EIO, error.strerror or str(error), error.filename]}
    channel.write(json.dumps(outcome))
