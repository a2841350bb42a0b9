"""A shell on a PTY, and those who watch it.

The program goes at the pace of the fastest viewer who can type, which keeps Ctrl-C prompt in a flood. Viewers who fall
too far behind get a fresh replay, and one who has stopped reading sets no pace.
"""

import asyncio
import os
import signal
import time
from collections.abc import Mapping, Sequence

from guest import logs, process_tree, processes, tasks, users
from guest.ptys import Pty
from guest.registry import Refusal
from guest.stream import Stream
from guest.terminals.history import History
from guest.wire import Message

MAX_TERMINALS = 32
MAX_VIEWERS = 32
_RESUMABLE_BYTES = 2**20
_LEAD_BYTES = 2**17
_CHUNK_BYTES = 2**16
_FLOOD_BYTES = 1024
_GATHER_S = 0.001
_STALL_S = 1
_REDRAW_S = 0.1
_HANGUP_S = 2

terminals: dict[str, "Terminal"] = {}


class Viewer:
    def __init__(self, stream: Stream, read_only: bool) -> None:
        self.stream, self.read_only = stream, read_only
        self.offset = 0
        self.size = (0, 0)
        self.stalled = False
        self.news = asyncio.Event()


class Terminal:
    def __init__(
        self,
        name: str,
        size: tuple[int, int],
        user: str | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        command: str | Sequence[str] | None = None,
    ) -> None:
        if len(terminals) >= MAX_TERMINALS:
            raise Refusal("limit", f"A workspace has at most {MAX_TERMINALS} terminals. Close one first.")
        self.name, self._user = name, users.lookup(user)
        self._id, self._created_at = os.urandom(6).hex(), time.time()
        self._history, self._recent = History(), logs.Log(spills=False)
        self._viewers: set[Viewer] = set()
        self._stall: asyncio.TimerHandle | None = None
        self._exit_code: int | None = None
        self.pty = Pty(command or [_shell(self._user), "-i"], self._take, size, self._user, cwd, env)
        self._size = self.pty.size
        terminals[name] = self
        tasks.background(self._await_end())

    def record(self) -> Message:
        return {
            "name": self.name,
            "pid": self.pty.process.pid,
            "cols": self._size[0],
            "rows": self._size[1],
            "viewers": len(self._viewers),
            "cwd": process_tree.working_folder(self.pty.process.pid, self._user),
            "user": self._user.name,
            "created_at": self._created_at,
        }

    def resize(self, cols: int, rows: int) -> None:
        self.pty.resize(cols, rows)
        self._size = cols, rows
        self._announce()

    def close(self) -> None:
        """Hang up, as closing a window does: what was started with nohup lives on."""
        self._unlist()
        self.pty.close()
        asyncio.get_running_loop().call_later(_HANGUP_S, self.pty.process.signal, signal.SIGKILL)

    async def show(self, viewer: Viewer, shell: str, offset: int | None) -> int:
        """Send output until the shell has ended, and return its exit code."""
        if len(self._viewers) >= MAX_VIEWERS:
            raise Refusal("limit", f"A terminal has at most {MAX_VIEWERS} viewers.")
        self._viewers.add(viewer)
        try:
            await self._attach(viewer, offset if self._can_resume(shell, offset) else None)
            while await viewer.stream.writable():
                if viewer.size != self._size:
                    viewer.size = cols, rows = self._size
                    await viewer.stream.note({"type": "size", "cols": cols, "rows": rows})
                elif viewer.offset < self._recent.size:
                    await self._send(viewer)
                elif self._exit_code is None:
                    viewer.news.clear()
                    await viewer.news.wait()
                else:
                    break
            return self._exit_code or 0
        finally:
            self._viewers.remove(viewer)
            self._pace()

    def _can_resume(self, shell: str, offset: int | None) -> bool:
        """Whether a viewer can go on from `offset` without a replay.

        `shell` also says where its viewer's replay ended. An offset before that is no place in the output.
        """
        identity, _, floor = shell.partition("-")
        if identity != self._id or offset is None or not floor.isdecimal():
            return False
        return max(int(floor), self._recent.size - self._recent.memory_bytes) <= offset <= self._recent.size

    async def _attach(self, viewer: Viewer, offset: int | None) -> None:
        end = viewer.offset = self._recent.size
        replay = self._history.replay() if offset is None else self._recent.read(offset, _RESUMABLE_BYTES)[1]
        viewer.size = cols, rows = self._size
        if offset is None and self._history.needs_redraw:
            self._provoke_redraw()
        self._pace()
        await viewer.stream.note(
            {
                "type": "attached",
                "shell": f"{self._id}-{end if offset is None else offset}",
                "offset": end - len(replay),
                "replay_bytes": len(replay),
                "resumed": offset is not None,
                "cols": cols,
                "rows": rows,
            }
        )
        await viewer.stream.send(replay)

    async def _send(self, viewer: Viewer) -> None:
        start, data = self._recent.read(viewer.offset, _CHUNK_BYTES)
        if start != viewer.offset:
            return await self._attach(viewer, None)
        viewer.offset += len(data)
        viewer.stalled = False
        self._pace()
        await viewer.stream.send(data)
        if _FLOOD_BYTES <= len(data) < _CHUNK_BYTES:  # fewer, larger frames cost every hop less
            await asyncio.sleep(_GATHER_S)
        return None

    def _take(self, data: bytes) -> None:
        self._history.append(data)
        self._recent.append(data)
        self._recent.forget_before(self._recent.size - _RESUMABLE_BYTES)
        self._announce()
        self._pace()

    def _announce(self) -> None:
        for viewer in self._viewers:
            viewer.news.set()

    def _pace(self) -> None:
        offsets = [viewer.offset for viewer in self._viewers if not (viewer.stalled or viewer.read_only)]
        ahead = bool(offsets) and self._recent.size - max(offsets) >= _LEAD_BYTES
        self.pty.reader.set_paused(ahead)
        if ahead and not self._stall:
            self._stall = asyncio.get_running_loop().call_later(_STALL_S, self._leave_viewers_behind)
        elif self._stall and not ahead:
            self._stall.cancel()
            self._stall = None

    def _leave_viewers_behind(self) -> None:
        for viewer in self._viewers:
            viewer.stalled = True
        self._pace()

    def _provoke_redraw(self) -> None:
        """Change the size and change it back.

        Programs then draw everything anew, which many do not on a mere SIGWINCH.
        """
        cols, rows = self._size
        self.pty.resize(cols - 1 or 2, rows)
        asyncio.get_running_loop().call_later(_REDRAW_S, lambda: self.pty.resize(*self._size))

    async def _await_end(self) -> None:
        status = await self.pty.process.wait()
        self._unlist()
        self.pty.reader.drain()
        self.pty.close()
        self._exit_code = processes.exit_code(status)
        self._announce()

    def _unlist(self) -> None:
        if terminals.get(self.name) is self:
            del terminals[self.name]


def _shell(user: users.User) -> str:
    """Choose the user's shell. It is not run as a login shell, whose /etc/profile would replace the image's PATH."""
    usable = os.access(user.shell, os.X_OK) and os.path.basename(user.shell) not in ("nologin", "false", "sh")
    return user.shell if usable else processes.shell()
