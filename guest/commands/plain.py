"""A command that is a process of its own."""

import os
import signal
from contextlib import ExitStack

from guest import pipes, process_tree, processes, tasks, users
from guest.commands.command import Command, Spec
from guest.ptys import Pty

_MAX_ARGUMENT_BYTES = 2**17 - 1
_SCRIPT_FD = 9


class PlainCommand(Command):
    def __init__(self, spec: Spec, spills: bool = True) -> None:
        super().__init__(spec, spills)
        user = users.lookup(spec.user)
        if spec.pty is None:
            self._process = self._spawn(spec, user)
        else:
            size = spec.pty.get("cols", 80), spec.pty.get("rows", 24)
            self.pty = Pty(spec.command, self.sink("stdout"), size, user, spec.cwd, spec.env)
            self._process, self.readers = self.pty.process, [self.pty.reader]
            self.feed(self.pty.writer, spec)
        self.facts["pid"] = self._process.pid
        self.begin(spec)
        tasks.background(self._await_end())

    def signal(self, number: int, descendants: bool = False) -> None:
        if number == signal.SIGKILL:
            self._process.kill()
        elif descendants:
            process_tree.send(process_tree.find([self._process.mark]), number)
        else:
            self._process.signal(number)

    async def _await_end(self) -> None:
        await self.finish(await self._process.exited)
        if self.pty:
            self.pty.close()

    def _spawn(self, spec: Spec, user: users.User) -> processes.Process:
        command, ours, theirs = spec.command, {}, {}
        script = os.fsencode(command) if isinstance(command, str) else b""
        inputs = [0] if spec.stdin or spec.keep_stdin else []
        if len(script) > _MAX_ARGUMENT_BYTES:  # too long for the kernel to pass
            inputs.append(_SCRIPT_FD)
            command = f'eval "$(cat <&{_SCRIPT_FD})" {_SCRIPT_FD}<&-'
        with ExitStack() as always, ExitStack() as on_failure:
            for target in (*inputs, 1) if spec.merge_stderr else (*inputs, 1, 2):
                ends = pipes.pipe(user)
                theirs[target], ours[target] = ends if target in inputs else reversed(ends)
                always.callback(os.close, theirs[target])
                on_failure.callback(os.close, ours[target])
            process = processes.spawn(command, user=user, cwd=spec.cwd, env=spec.env, fds={2: theirs[1], **theirs})
            on_failure.pop_all()
        self.readers = [pipes.Reader(ours[fd], self.sink(name)) for fd, name in enumerate(self.logs, 1) if fd in ours]
        if 0 in ours:
            self.feed(pipes.Writer(ours[0]), spec)
        if _SCRIPT_FD in ours:
            writer = pipes.Writer(ours[_SCRIPT_FD])
            writer.write(script)
            writer.end()
        return process
