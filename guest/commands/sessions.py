"""Named shells, and the commands that take turns in them."""

import asyncio
import os
import shlex
import shutil
import signal
import time
from collections.abc import Mapping
from contextlib import ExitStack

from guest import pipes, process_tree, tasks, users
from guest.commands.command import Command, Spec
from guest.commands.shell import Shell
from guest.registry import Refusal
from guest.wire import Message

MAX_SESSIONS = 64
_FOLDER = "/run/.roost-sessions"
"""In memory on every runtime, so that sessions work on a full or read-only disk."""
_ABORT_ROUNDS, _ABORT_ROUND_S = 8, 0.25
_ENDING = (signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_CANNOT_RUN = 126
_RESTARTED = "The session's shell ended. A new one takes over in the same folder, without its variables and functions."

sessions: dict[str, "Session"] = {}


class Session:
    def __init__(self, name: str, user: str | None, cwd: str | None, env: Mapping[str, str]) -> None:
        if len(sessions) >= MAX_SESSIONS:
            raise Refusal("limit", f"A workspace has at most {MAX_SESSIONS} sessions. Delete one first.")
        self.name, self.user, self._env = name, users.lookup(user), env
        self.shell = Shell(self.user, cwd, env)
        self.commands: list[SessionCommand] = []
        """The first is running, and the others wait."""
        self.last_status = 0
        self.end_reported = False
        self._marks = [self.shell.process.mark]
        self._cwd = cwd
        self._created_at = time.time()
        sessions[name] = self

    def record(self) -> Message:
        return {
            "name": self.name,
            "pid": self.shell.process.pid if self.shell.alive else None,
            "user": self.user.name,
            "cwd": self.note_folder(),
            "busy": bool(self.commands),
            "created_at": self._created_at,
        }

    def note_folder(self) -> str | None:
        if self.shell.alive:
            self._cwd = process_tree.working_folder(self.shell.process.pid, self.user) or self._cwd
        return self._cwd

    def restart(self) -> None:
        try:
            self.shell = Shell(self.user, self._cwd, self._env)
        except Refusal:  # the folder is gone
            self.shell = Shell(self.user, None, self._env)
        self.last_status, self.end_reported = 0, False

    def set_new_mark(self) -> int:
        self._marks.append(self.shell.set_new_mark())
        return self._marks[-1]

    def delete(self) -> None:
        del sessions[self.name]
        for command in self.commands:
            command.signal(signal.SIGKILL)
        process_tree.kill(self._marks, self.shell.process.pid if self.shell.alive else None)


class SessionCommand(Command):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        if spec.pty is not None:
            raise Refusal("EINVAL", "A command in a session cannot have a PTY. Use a terminal.")
        if "\0" in spec.text + "".join(spec.env.values()) or not all(map(_is_variable, spec.env)):
            raise Refusal("EINVAL", "A shell takes no NUL, and only letters, digits and _ in a variable's name.")
        name = spec.session or ""
        self._session = session = sessions.get(name) or Session(name, spec.user, spec.cwd, {})
        if spec.user and users.lookup(spec.user).uid != session.user.uid:
            raise Refusal("EINVAL", f"This session belongs to {session.user.name}. Use another for {spec.user}.")
        self._cwd = spec.cwd and users.resolve(spec.cwd, session.user)
        if self._cwd and not os.path.isdir(self._cwd):
            raise Refusal("bad_cwd", f"Cannot run in {spec.cwd}: there is no such folder.")
        self._mark: int | None = None
        self._ending_signal: int | None = None
        self._forced: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._left: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        with ExitStack() as undo:
            line = self._prepare(spec, undo)
            self._undo = undo.pop_all()
        self.facts.update(pid=session.shell.process.pid, user=session.user.name)
        session.commands.append(self)
        self.begin(spec)
        tasks.background(self._run(line))

    def signal(self, number: int, descendants: bool = False) -> None:
        """Signal the command's processes, but not the shell.

        A signal that asks for an end also makes the shell skip the rest of the command.
        """
        shell, waiting = self._session.shell, self._mark is None
        if number in _ENDING and self in self._session.commands:
            self._ending_signal = number
            if not waiting:
                shell.abort()
            if (waiting or number == signal.SIGKILL) and not self._forced.done():
                self._forced.set_result(None)
        if self._mark and number == signal.SIGKILL:
            process_tree.kill([self._mark], spare=shell.process.pid)
        elif self._mark:
            process_tree.send(process_tree.find([self._mark], spare=shell.process.pid), number)

    def _prepare(self, spec: Spec, undo: ExitStack) -> str:
        """Make the command's script and pipes, and return the shell line that runs it.

        Each command has named pipes of its own, so that the output of earlier background jobs stays out.
        """
        user, folder = self._session.user, f"{_FOLDER}/{os.urandom(8).hex()}"
        os.makedirs(folder, 0o755)
        undo.callback(shutil.rmtree, folder, ignore_errors=True)

        def file(name: str, content: bytes) -> str:
            with open(os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as made:
                os.fchown(made.fileno(), user.uid, user.gid)
                made.write(content)
            return f"{folder}/{name}"

        def named_pipe(name: str) -> tuple[int, int]:
            os.mkfifo(path := f"{folder}/{name}", 0o600)
            os.chown(path, user.uid, user.gid)
            return os.open(path, os.O_RDONLY | os.O_NONBLOCK), os.open(path, os.O_WRONLY)

        script = file("command", os.fsencode(f"{spec.text}\n"))
        for name in ("stdout",) if spec.merge_stderr else ("stdout", "stderr"):
            ours, held = named_pipe(name)
            undo.callback(os.close, held)
            self.readers.append(pipes.Reader(ours, self.sink(name)))
        if spec.keep_stdin:
            held, ours = named_pipe("stdin")
            undo.callback(os.close, held)
            self.feed(pipes.Writer(ours), spec)
            stdin = f"<>{folder}/stdin <{folder}/stdin"  # the first keeps the second from waiting for a writer
        else:
            stdin = f"<{file('stdin', spec.stdin)}"
        builtin = self._session.shell.builtin
        enter = f"{builtin} cd {shlex.quote(self._cwd)} && " if self._cwd else ""
        variables = "".join(f"{name}={shlex.quote(value)} " for name, value in spec.env.items())
        stderr = "2>&1" if spec.merge_stderr else f"2>|{folder}/stderr"
        # Straight behind `builtin`, bash would drop the variables after the script's first command.
        source = "command ." if variables else "."
        return f"{enter}{variables}{builtin} {source} {script} {stdin} >|{folder}/stdout {stderr}"

    async def _run(self, line: str) -> None:
        session, status, remark = self._session, 0, ""
        try:
            while session.commands[0] is not self and not self._forced.done():
                ahead = session.commands[session.commands.index(self) - 1]
                await asyncio.wait([ahead._left, self._forced], return_when=asyncio.FIRST_COMPLETED)
            if not self._forced.done():
                status = await self._execute(line)
        except (Refusal, OSError) as error:
            status, remark = _CANNOT_RUN, f"The session's shell could not be started. {error}"
        session.commands.remove(self)
        self._left.set_result(None)
        self._undo.close()
        if self.facts["shell_restarted"]:
            remark = _RESTARTED
        await self.finish(-self._ending_signal if self._ending_signal else status, remark)

    async def _execute(self, line: str) -> int:
        session = self._session
        if not session.shell.alive:
            self.facts["shell_restarted"] = not session.end_reported
            session.restart()
        shell = session.shell
        self._mark, self.facts["pid"] = session.set_new_mark(), shell.process.pid
        answer = shell.run(line, session.last_status)
        first_of: list[asyncio.Future] = [answer, self._forced]
        await asyncio.wait(first_of, return_when=asyncio.FIRST_COMPLETED)
        status = await self._return_to_prompt(shell) if self._ending_signal else answer.result()
        session.note_folder()
        if status is None:
            process_tree.send({shell.process.pid} if shell.alive else set(), signal.SIGKILL)
            status = await shell.process.wait()
            self.facts["shell_restarted"] = session.end_reported = True
        session.last_status = status
        return status

    async def _return_to_prompt(self, shell: Shell) -> int | None:
        """Bring an interrupted shell back to its prompt. The interrupt may have cost it any line sent before."""
        for _ in range(_ABORT_ROUNDS):
            done, _ = await asyncio.wait([shell.run(":")], timeout=_ABORT_ROUND_S)
            if done:
                return None if done.pop().result() is None else 128 + signal.SIGINT
            self.signal(signal.SIGKILL)
            process_tree.send({shell.process.pid}, signal.SIGINT)
        return None


def _is_variable(name: str) -> bool:
    return name.isascii() and name.isidentifier()
