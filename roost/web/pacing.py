"""Shares the web server's event loop out among teams.

The loop runs all that is ready, so a keystroke would wait behind every request and chunk of a flood. Here work first
takes a turn. A team that asks for little gets it at once. The others wait in a queue each, and the queues are served in
rotation, one turn at a time, whenever the loop has nothing else to do.
"""

import asyncio
import contextvars
import time
from collections import OrderedDict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal

from common.clients import Client

Kind = Literal["requests", "bulk", "keystrokes"]

SHARE_BESIDE_OTHERS = 0.4
"""While another team is active, queues are served only as long as the process uses less than this much of a core."""
ACTIVE_S = 5
"""A team counts as active for this long after its last request or message."""

_FREE_ALONE, _FREE_BESIDE_OTHERS, _FREE_BURST_S = 0.4, 0.05, 0.02
"""How much work a lane may do without queueing: each second, and at once."""
_MAX_REST_S = 0.02
_IDLE_ROUND_S, _MAX_ROUNDS = 0.0002, 8
_MAX_LANES = 10_000


@dataclass(eq=False)
class _Lane:
    owner: Hashable
    is_team: bool
    spent_s: float = 0
    spent_at: float = 0
    waiting: deque[asyncio.Future[None]] = field(default_factory=deque)

    def spend(self, cost_s: float, rate: float) -> bool:
        """Take the cost out of the lane's free allowance, and return whether there was enough."""
        now = time.monotonic()
        self.spent_s, self.spent_at = max(self.spent_s - (now - self.spent_at) * rate, 0), now
        if self.waiting or self.spent_s >= _FREE_BURST_S:
            return False
        self.spent_s += cost_s
        return True


class Pacer:
    def __init__(self) -> None:
        self._lanes: OrderedDict[Hashable, _Lane] = OrderedDict()
        self._rotation: deque[_Lane] = deque()
        self._serving: asyncio.Task[None] | None = None
        self._active_at: dict[Hashable, float] = {}
        """The two teams that were last heard from."""

    def note(self, client: Client) -> None:
        """Count the client's team as active."""
        if client.team_id:
            self._active_at.pop(client.team_id, None)
            self._active_at[client.team_id] = time.monotonic()
            if len(self._active_at) > 2:
                del self._active_at[next(iter(self._active_at))]

    async def turn(self, client: Client, cost_s: float, kind: Kind = "requests") -> None:
        """Wait for a turn at work that takes about `cost_s`.

        Each kind has its own lane, so a team's keystrokes do not wait for its downloads, nor those for its requests.
        """
        key = (client.owner, kind)
        lane = self._lanes.setdefault(key, _Lane(client.owner, client.team_id is not None))
        self._lanes.move_to_end(key)
        if len(self._lanes) > _MAX_LANES:
            self._lanes.popitem(last=False)
        if lane.spend(cost_s, _FREE_BESIDE_OTHERS if self._must_leave_room(lane) else _FREE_ALONE):
            return
        if not lane.waiting:
            self._rotation.append(lane)
        lane.waiting.append(granted := asyncio.get_running_loop().create_future())
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve(), context=contextvars.Context())
        await granted

    def _must_leave_room(self, lane: _Lane) -> bool:
        """Whether another team is active. Those who have shown no credential always leave room."""
        since = time.monotonic() - ACTIVE_S
        return not lane.is_team or any(team != lane.owner and at > since for team, at in self._active_at.items())

    async def _serve(self) -> None:
        """Hand out turns until nobody waits.

        The rests go by the CPU time of the whole process, so they also pay for work in threads and for wrong estimates.
        """
        overdrawn_s, cpu_s, at = 0.0, time.process_time(), time.monotonic()
        while self._rotation:
            lane = self._rotation[0]
            if overdrawn_s > 0 and self._must_leave_room(lane):
                await asyncio.sleep(min(overdrawn_s / SHARE_BESIDE_OTHERS, _MAX_REST_S))
            self._rotation.popleft()
            granted = lane.waiting.popleft()
            if lane.waiting:
                self._rotation.append(lane)
            if not granted.cancelled():
                granted.set_result(None)
                await _until_idle()
            overdrawn_s -= cpu_s - at * SHARE_BESIDE_OTHERS
            cpu_s, at = time.process_time(), time.monotonic()
            overdrawn_s = min(max(overdrawn_s + cpu_s - at * SHARE_BESIDE_OTHERS, 0), _MAX_REST_S)


async def _until_idle() -> None:
    """Let the loop go round until a round finds next to nothing to do."""
    for _ in range(_MAX_ROUNDS):
        began = time.monotonic()
        await asyncio.sleep(0)
        if time.monotonic() - began < _IDLE_ROUND_S:
            return
