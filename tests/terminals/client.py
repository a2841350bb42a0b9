"""A terminal's client, as a program would write one from docs/reference/terminals.md."""

import json
import time
from urllib.parse import urlencode

from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

PATIENCE_S = 60


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def open_socket(stack, path, headers, **query):
    url = f"{stack.url.replace('http', 'ws')}{path}?{urlencode(query)}"
    return connect(url, additional_headers=headers, proxy=None, max_queue=None, open_timeout=60, close_timeout=1)


def is_refused(stack, path, headers, **query):
    try:
        with open_socket(stack, path, headers, **query):
            return False
    except InvalidStatus as error:
        return error.response.status_code == 403


class Terminal:
    def __init__(self, socket):
        self.socket = socket
        self.output = bytearray()
        self.notices = []
        self.acknowledges = True
        self._seen_bytes = self._seen_notices = 0

    def tell(self, **message):
        self.socket.send(json.dumps(message))

    def type(self, keys):
        self.socket.send(keys.encode())

    def read(self, timeout_s=PATIENCE_S):
        frame = self.socket.recv(timeout_s)
        if isinstance(frame, str):
            self.notices.append(json.loads(frame))
            return
        self.output += frame
        if self.acknowledges:
            try:
                self.tell(type="ack", bytes=len(frame))
            except ConnectionClosed:
                self.acknowledges = False  # there may still be frames to read

    def shows(self, text):
        """Read until it does, later than what was last waited for."""
        deadline, wanted = time.monotonic() + PATIENCE_S, text.encode()
        while (found := self.output.find(wanted, self._seen_bytes)) < 0:
            assert time.monotonic() < deadline, f"no {text!r} in {self.output[-300:]}"
            self._seen_bytes = max(self._seen_bytes, len(self.output) - len(wanted))
            self.read()
        self._seen_bytes = found + len(wanted)

    def run(self, command):
        """Wait for the command's end, and for the prompt after it."""
        self.type(f"{command}; echo fin$((1+1))\n")
        self.shows("fin2")
        self.shows("$ ")

    def notice(self, kind, **fields):
        while True:
            while self._seen_notices == len(self.notices):
                self.read()
            notice = self.notices[self._seen_notices]
            self._seen_notices += 1
            if notice.items() >= {"type": kind, **fields}.items():
                return notice

    def ending(self):
        """The close frame's code and reason."""
        try:
            while True:
                self.read()
        except ConnectionClosed as closed:
            return closed.rcvd.code, closed.rcvd.reason
