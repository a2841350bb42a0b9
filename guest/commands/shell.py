"""A shell that runs one script after another and keeps its state.

It is interactive, though it has no terminal: such a shell outlives syntax errors and unset variables, ignores `set -n`,
and drops whatever it is doing on SIGINT. Its input carries only the agent's own lines. A script is a file that it
sources with other streams, so nothing in a script can swallow those lines or pass for their answers.
"""

import asyncio
import os
import re
import signal
from collections.abc import Mapping
from contextlib import ExitStack

from guest import pipes, process_tree, processes, users

_ABORT = 63
"""A SIGINT that comes while the shell waits for a child is forgotten unless the child dies of it. A trap is not."""
_ANSWER = re.compile(rb"(\w{16}) (\d+|lost)\n")
_MAX_UNMATCHED_BYTES = 64


class Shell:
    def __init__(self, user: users.User, cwd: str | None, env: Mapping[str, str]) -> None:
        program = processes.shell()
        self.is_bash = program.endswith("bash")
        self.builtin = r"\builtin" if self.is_bash else r"\command"
        flags = ["--norc", "--noprofile", "--noediting", "+H", "+o", "history"] if self.is_bash else []
        with ExitStack() as always, ExitStack() as on_failure:
            (their_input, lines), (answers, their_output) = os.pipe(), os.pipe()
            for theirs, ours in ((their_input, lines), (their_output, answers)):
                always.callback(os.close, theirs)
                on_failure.callback(os.close, ours)
            fds = {0: their_input, 1: their_output}
            self.process = processes.spawn([program, *flags, "+m", "-i"], user=user, cwd=cwd, env=env, fds=fds)
            on_failure.pop_all()
        self._user = user
        self._token = self._unmatched = b""
        self._answer: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        self._writer, self._reader = pipes.Writer(lines), pipes.Reader(answers, self._read_answers)
        self.process.exited.add_done_callback(self._ended)
        self._write_lines(f"unset HISTFILE MAILCHECK TMOUT; PS1= PS2=; trap '{self.builtin} kill -INT $$' {_ABORT}")

    @property
    def alive(self) -> bool:
        return not self.process.exited.done()

    def set_new_mark(self) -> int:
        """Give the shell a new mark, which tells what it starts from now on from its earlier background jobs."""
        if not self._token:  # it has none yet, and may be in the midst of its exec, when its user cannot touch it
            return self.process.mark
        with users.acting_as(self._user):
            return process_tree.set_new_mark(self.process.pid)

    def run(self, line: str, last_status: int = 0) -> asyncio.Future[int | None]:
        """Send a line to the shell.

        The future gives its status, or None if the shell has ended or can no longer say.
        """
        self._token = os.urandom(8).hex().encode()
        self._answer = asyncio.get_running_loop().create_future()
        if not self.alive:
            self._answer.set_result(None)
        token = self._token.decode()
        if last_status > 0:  # for $?, in a way that `set -e` lets pass
            line = f"(exit {last_status}) && :; {line}"
        # The redirections fail in a shell that has too few descriptors left to run another script.
        self._write_lines(f'{line}\n{self.builtin} echo "{token} $?" <&1 2>&1 >&2; \\command printf "{token} lost\\n"')
        return self._answer

    def abort(self) -> None:
        """Make the shell leave the current script, as soon as the child that it waits for has ended."""
        process_tree.send({self.process.pid}, _ABORT)
        process_tree.send({self.process.pid}, signal.SIGCONT)

    def _write_lines(self, lines: str) -> None:
        if self._writer.open:
            self._writer.write(os.fsencode(f"{lines}\n"))

    def _read_answers(self, data: bytes) -> None:
        heard = self._unmatched + data
        self._unmatched = heard[-_MAX_UNMATCHED_BYTES:]
        for token, status in _ANSWER.findall(heard):
            if token == self._token and not self._answer.done():
                self._answer.set_result(int(status) if status.isdigit() else None)

    def _ended(self, _: object) -> None:
        self._reader.drain()
        self._reader.close()
        self._writer.close()
        if not self._answer.done():
            self._answer.set_result(None)
