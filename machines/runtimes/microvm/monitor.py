"""A blocking client for QEMU's monitor. A guest that took over its QEMU would speak here, so replies are bounded."""

import json
import socket
from pathlib import Path
from typing import Any

from machines.errors import MachineError

_TIMEOUT_S = 120
_MAX_LINE_BYTES = 2**20
_MAX_EVENTS = 1000


class Monitor:
    def __init__(self, path: Path) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_TIMEOUT_S)
        self._lines = self._socket.makefile("rb")
        try:
            self._socket.connect(str(path))
            self.call("qmp_capabilities")
        except (OSError, MachineError) as error:
            self.close()
            raise MachineError(f"QEMU's monitor cannot be reached: {error}") from error

    def call(self, command: str, arguments: dict[str, Any] | None = None, fd: int | None = None) -> Any:
        request = json.dumps({"execute": command, "arguments": arguments or {}, "id": command}).encode()
        try:
            socket.send_fds(self._socket, [request], [] if fd is None else [fd])
            for _ in range(_MAX_EVENTS):
                if not (line := self._lines.readline(_MAX_LINE_BYTES)):
                    raise MachineError("QEMU has exited.")
                reply = json.loads(line)
                if reply.get("id") != command:  # the greeting, an event, or the reply to a caller that was killed
                    continue
                if "error" in reply:
                    raise MachineError(f"QEMU refused {command}: {reply['error']['desc']}")
                return reply["return"]
        except (OSError, ValueError) as error:
            raise MachineError(f"QEMU did not answer {command}: {error}") from error
        raise MachineError(f"QEMU did not answer {command}.")

    def state(self) -> str:
        return self.call("query-status")["status"]

    def close(self) -> None:
        self._lines.close()
        self._socket.close()
