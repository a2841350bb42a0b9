"""The commands that are running, and the latest that have ended."""

import os
from collections import deque

from guest import retries
from guest.commands.command import Command, Spec
from guest.commands.plain import PlainCommand
from guest.commands.sessions import SessionCommand
from guest.registry import Refusal

MAX_RUNNING = 256
_MAX_ENDED = 500
_MAX_REMEMBERED_IDS = 20_000
_MAX_MEMORY_BYTES = 4 * 2**20
"""For the output of commands that have ended. Older output moves to the disk."""


class Table:
    def __init__(self) -> None:
        self.commands: dict[str, Command] = {}
        self._fingerprints: dict[str, int] = {}
        """Kept long after their commands, so that a late retry is refused and does not run again."""
        self._ended: deque[Command] = deque()
        self._in_memory: dict[Command, int] = {}
        self._memory_bytes = 0

    def start(self, spec: Spec, spills: bool = True) -> Command:
        fingerprint = hash(repr(spec)) if spec.id else None
        if spec.id in self._fingerprints:
            if self._fingerprints[spec.id] != fingerprint:
                raise Refusal("conflict", "That id or idempotency key was already used for a different command.")
            return self.find(spec.id)
        retries.refuse_if_forgotten(spec.first_sent_in_run)
        if len(self.commands) - len(self._ended) >= MAX_RUNNING:
            raise Refusal("limit", f"A workspace runs at most {MAX_RUNNING} commands at once. Wait for one or kill it.")
        spec.id = spec.id or os.urandom(12).hex()
        command = SessionCommand(spec) if spec.session else PlainCommand(spec, spills)
        self.commands[spec.id] = command
        self._fingerprints[spec.id] = fingerprint or 0
        if len(self._fingerprints) > _MAX_REMEMBERED_IDS:
            del self._fingerprints[next(old for old in self._fingerprints if old not in self.commands)]
        command.watchers.add(lambda: self._retire(command, spills) if command.ended.is_set() else None)
        return command

    def find(self, id: str | None = None, pid: int | None = None, tag: str | None = None) -> Command:
        """Find a command by its id, or the latest one with this pid or tag."""
        if id in self.commands:
            return self.commands[id]
        if id in self._fingerprints:
            raise Refusal("expired", f"That command has run, but only the last {_MAX_ENDED} results are kept.")
        key, value = ("tag", tag) if pid is None else ("pid", pid)
        for command in reversed(self.commands.values()):
            if value is not None and command.facts[key] == value:
                return command
        raise Refusal("unknown_command", "The workspace has no such command. A restart forgets them all.")

    def _retire(self, command: Command, spills: bool) -> None:
        self._ended.append(command)
        if len(self._ended) > _MAX_ENDED:
            oldest = self.commands.pop(self._ended.popleft().id)
            self._memory_bytes -= self._in_memory.pop(oldest, 0)
            for log in oldest.logs.values():
                log.delete()
        if spills and (size_bytes := sum(log.memory_bytes for log in command.logs.values())):
            self._in_memory[command] = size_bytes
            self._memory_bytes += size_bytes
        while self._memory_bytes > _MAX_MEMORY_BYTES:
            oldest = next(iter(self._in_memory))
            self._memory_bytes -= self._in_memory.pop(oldest)
            for log in oldest.logs.values():
                log.move_to_disk()


table = Table()
