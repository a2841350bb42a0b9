"""A program on a terminal of its own, as a person would run it."""

import contextlib
import os
import select
import subprocess
import termios
import time


class Console:
    def __init__(self, argv, **options):
        self.fd, theirs = os.openpty()
        termios.tcsetwinsize(self.fd, (30, 90))
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *argv], stdin=theirs, stdout=theirs, stderr=theirs, **options
        )
        os.close(theirs)
        self.seen = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def resize(self, cols, rows):
        termios.tcsetwinsize(self.fd, (rows, cols))

    def expect(self, text, timeout_s=90):
        """Returns what came before it."""
        deadline = time.monotonic() + timeout_s
        while text.encode() not in self.seen:
            data = b""
            if select.select([self.fd], [], [], max(deadline - time.monotonic(), 0))[0]:
                with contextlib.suppress(OSError):
                    data = os.read(self.fd, 2**16)
            assert data, f"no {text!r} in {self.seen[-2000:]!r}"
            self.seen += data
        before, _, self.seen = self.seen.partition(text.encode())
        return before.decode(errors="replace")

    def run(self, command):
        self.type(f"{command}; echo DO''NE\r")
        return self.expect("DONE\r\n")
