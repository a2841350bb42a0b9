# Generated from ../aio/terminals.py by scripts/generate-sync. Edit that file.
"""Lasting terminals, the same that the browser and `roost shell` show."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Self, Unpack
from urllib.parse import urlencode

from roost_client import options
from roost_client.errors import ConnectionFailed
from roost_client.models import Json, NewShare, Share, TerminalInfo
from roost_client.sync.api import Routes
from roost_client.sync.sockets import Socket
from roost_client.wire import id_of, route

_ACK_EVERY_BYTES = 2**15
_WRITE_BYTES = 2**16
_PING_AFTER_S = 10
_MAX_UNANSWERED_PINGS = 2


class Terminal:
    """A connection to a terminal. Closing it leaves the shell running."""

    def __init__(self, socket: Socket) -> None:
        self._socket = socket
        self._unread = b""
        self._unacknowledged_bytes = 0
        self.exit_code: int | None = None
        """Set once `read` has seen the shell end."""

    def write(self, keys: str | bytes) -> None:
        """Type into the terminal. Enter is a carriage return or a newline."""
        data = keys.encode() if isinstance(keys, str) else keys
        for start in range(0, len(data), _WRITE_BYTES):
            self._socket.send(data[start : start + _WRITE_BYTES])

    def read(self, timeout_s: float | None = None) -> bytes:
        """Return the next output, starting with the scrollback, or b"" once the shell has ended.

        Raises TimeoutError if none comes in time, and ConnectionFailed if the connection breaks.
        """
        deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
        while not self._unread and self.exit_code is None:
            if isinstance(item := self._receive(deadline), bytes):
                self._unread = item
                self._acknowledge(len(item))
            elif item["type"] == "exit":
                self.exit_code = item["code"]
        data, self._unread = self._unread, b""
        return data

    def read_until(self, text: str | bytes, timeout_s: float = 30) -> bytes:
        """Return the output up to and including `text`, or all of it if the shell ends first.

        After a TimeoutError, what had come is still there to be read.
        """
        wanted, deadline = text.encode() if isinstance(text, str) else text, time.monotonic() + timeout_s
        seen, searched = bytearray(), 0
        try:
            while (start := seen.find(wanted, searched)) < 0:
                if seen and time.monotonic() > deadline:
                    raise TimeoutError(f"The terminal did not show {text!r} within {timeout_s:g} s.")
                searched = max(0, len(seen) - len(wanted))
                if not (data := self.read(deadline - time.monotonic())):
                    break
                seen += data
            end = len(seen) if start < 0 else start + len(wanted)
            found, seen = bytes(seen[:end]), seen[end:]
            return found
        finally:
            self._unread = bytes(seen) + self._unread

    def resize(self, cols: int, rows: int) -> None:
        """Change the terminal's size."""
        self._socket.send({"type": "resize", "cols": cols, "rows": rows})

    def close(self) -> None:
        """Disconnect, and leave the shell running."""
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _receive(self, deadline: float) -> bytes | Json:
        """Wait for a message, with pings: the system can take many minutes to notice that its network has gone."""
        for _ in range(_MAX_UNANSWERED_PINGS + 1):
            with suppress(TimeoutError):
                return self._socket.receive(max(0, min(_PING_AFTER_S, deadline - time.monotonic())))
            if time.monotonic() >= deadline:
                raise TimeoutError("The terminal showed nothing more in time.")
            self._socket.send({"type": "ping"})
        raise self._socket.failed("it has fallen silent")

    def _acknowledge(self, size_bytes: int) -> None:
        """Tell the server what has been read, since it sends only a window's worth ahead."""
        self._unacknowledged_bytes += size_bytes
        if self._unacknowledged_bytes >= _ACK_EVERY_BYTES:
            with suppress(ConnectionFailed):  # what came before the close is still to be read
                self._socket.send({"type": "ack", "bytes": self._unacknowledged_bytes})
            self._unacknowledged_bytes = 0


class Terminals(Routes):
    """A workspace's terminals."""

    def attach(self, name: str = "main", **settings: Unpack[options.Attach]) -> Terminal:
        """Connect to a terminal, which is made on first use."""
        socket = Socket.open(self._api, self._path, f"{route('terminals', name)}?{urlencode(settings)}")
        try:
            # Wait for the shell, so that a refusal is raised here. A workspace that is left asleep has none to show.
            while settings.get("wake", True):
                if isinstance(notice := socket.receive(), dict) and notice["type"] == "attached":
                    break
        except BaseException:
            socket.close()
            raise
        return Terminal(socket)

    def list(self) -> Iterator[TerminalInfo]:
        """Yield the running terminals. This wakes nothing, so a sleeping workspace has none."""
        for item in self._api.pages(f"{self._path}/terminals", limit=None):
            yield TerminalInfo(item)

    def delete(self, name: str) -> None:
        """End a terminal's shell."""
        self._api.call("DELETE", self._path + route("terminals", name))

    def share(self, name: str = "main", **settings: Unpack[options.NewShare]) -> NewShare:
        """Make a link to a terminal that needs no other credential. It is read-only unless `writable`."""
        return NewShare(self._api.call("POST", f"{self._path}/shares", {"terminal": name, **settings}))

    def shares(self) -> Iterator[Share]:
        """Yield the links to this workspace's terminals."""
        for item in self._api.pages(f"{self._path}/shares", limit=None):
            yield Share(item)

    def unshare(self, share: str | Share) -> None:
        """End a link, and disconnect whoever is using it."""
        self._api.call("DELETE", self._path + route("shares", id_of(share)), idempotent=True)
