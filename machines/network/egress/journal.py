"""Counts connections until the worker collects them."""

import time
from collections import defaultdict
from typing import Any

from machines.network.egress.routes import FAILURES, REASONS

MAX_LINES = 200
"""For each guest between two collections. Further destinations are counted together, under the host `*`."""

_Key = tuple[str, int, str, str]


class Journal:
    def __init__(self) -> None:
        self._lines: defaultdict[str, dict[_Key, tuple[int, float]]] = defaultdict(dict)

    def note(self, guest_id: str, host: str, port: int | None, protocol: str, reason: str = "") -> None:
        lines, key = self._lines[guest_id], (host, port or 0, protocol, reason)
        if key not in lines and len(lines) >= MAX_LINES:
            key = ("*", 0, protocol, reason)
        lines[key] = (lines.get(key, (0, 0))[0] + 1, time.time())

    def refusals(self) -> list[str]:
        refused = (line for line in self.collect() if not line["allowed"])
        return [f"No connection to {line['host']}, port {line['port']}. {REASONS[line['reason']]}" for line in refused]

    def collect(self) -> list[dict[str, Any]]:
        collected, self._lines = self._lines, defaultdict(dict)
        return [
            {"id": guest_id, "host": host, "port": port, "protocol": protocol, "reason": reason}
            | {"allowed": not reason or reason in FAILURES, "count": count, "at": at}
            for guest_id, lines in collected.items()
            for (host, port, protocol, reason), (count, at) in lines.items()
        ]
