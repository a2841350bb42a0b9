"""What the image's /etc/sudoers allows.

Understood: includes, aliases, users, groups and ids, run-as lists, command patterns, negation, the NOPASSWD and SETENV
tags, and the defaults `secure_path`, `env_keep` and `!authenticate`. An item of another kind matches nothing.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

_MAX_DEPTH = 16
_INCLUDE = re.compile(r"[#@]include(dir)?\s+\"?(.+?)\"?$")
_COMMENT = re.compile(r"(?<!\\)#(?!\d).*")
_ALIAS = re.compile(r"(?:User|Runas|Host|Cmnd|Cmd)_Alias\s+(.*)")
_DEFAULTS = re.compile(r"Defaults(?::(\S+))?\s+(.*)")
_SETTING = re.compile(r'(!?\w+)(?:\s*([-+]?=)\s*("[^"]*"|[^\s,]+))?')
_RULE = re.compile(r"(\S+)\s+(\S+?)\s*=\s*(.*)")
_ENTRY = re.compile(r"(?:\(([^)]*)\))?\s*((?:[A-Z_]+\s*:\s*)*)((?:\\.|[^,\\])+),?")

Identity = frozenset[str]
"""Every way in which sudoers can name a user or a group: `ann`, `#1000`, `%staff`, `%#50`."""


@dataclass(frozen=True)
class Grant:
    needs_password: bool
    sets_environment: bool


@dataclass(frozen=True)
class Entry:
    run_as: str
    tags: frozenset[str]
    command: str

    def __str__(self) -> str:
        return f"({self.run_as}) {''.join(f'{tag}: ' for tag in sorted(self.tags))}{self.command}"


class Policy:
    """The part of sudoers that concerns one caller."""

    def __init__(self, caller: Identity, path: str = "/etc/sudoers") -> None:
        self.entries: list[Entry] = []
        self.secure_path = ""
        self.env_keep: set[str] = set()
        self.authenticate = True
        self._caller = caller
        self._aliases: dict[str, str] = {}
        lines = list(_lines(path, _MAX_DEPTH))
        for found in filter(None, map(_ALIAS.match, lines)):
            for definition in re.split(r"(?<!\\):", found[1]):
                name, _, members = definition.partition("=")
                self._aliases[name.strip()] = members.strip()
        for line in lines:
            if line.startswith("Defaults"):
                self._read_defaults(line)
            elif not _ALIAS.match(line):
                self._read_rule(line)
        if "#0" in caller:  # root needs nobody's leave, also in an image that has no sudoers
            self.entries.append(Entry("ALL : ALL", frozenset(["NOPASSWD"]), "ALL"))

    def grant(self, user: Identity, group: Identity | None, argv: list[str]) -> Grant | None:
        """Return the terms on which the caller may run a command, or None.

        The last entry that matches decides. `argv[0]` is a full path.
        """
        for entry in reversed(self.entries):
            if self._may_run_as(entry.run_as, user, group):
                verdict = self._verdict(entry.command, lambda pattern: _is_command(pattern, argv))
                if verdict is not None:
                    sets = "SETENV" in entry.tags or (entry.command == "ALL" and "NOSETENV" not in entry.tags)
                    return Grant(self.needs_password(entry), sets) if verdict and "NOEXEC" not in entry.tags else None
        return None

    def needs_password(self, entry: Entry) -> bool:
        return "PASSWD" in entry.tags or (self.authenticate and "NOPASSWD" not in entry.tags)

    def _read_defaults(self, line: str) -> None:
        found = _DEFAULTS.match(line)
        if not found or (found[1] and not self._lists(found[1], self._caller)):
            return
        for name, operator, quoted in _SETTING.findall(found[2]):
            value = quoted.strip('"')
            if name.lstrip("!") == "secure_path":
                self.secure_path = value
            elif name.lstrip("!") == "authenticate":
                self.authenticate = name == "authenticate"
            elif name == "env_keep" and operator == "-=":
                self.env_keep -= set(value.split())
            elif name == "env_keep":
                self.env_keep = set(value.split()) | (self.env_keep if operator == "+=" else set())

    def _read_rule(self, line: str) -> None:
        found = _RULE.match(re.sub(r"\s*,\s*", ",", line))
        host = frozenset([os.uname().nodename])
        if not found or not self._lists(found[1], self._caller) or not self._lists(found[2], host):
            return
        run_as = "root"
        tags: set[str] = set()
        for stated, new_tags, command in _ENTRY.findall(found[3]):  # an entry inherits from the one before it
            run_as = stated or run_as
            for tag in re.findall(r"\w+", new_tags):
                tags = tags - {f"NO{tag}", tag.removeprefix("NO")} | {tag}
            self.entries.append(Entry(run_as, frozenset(tags), command.strip()))

    def _may_run_as(self, run_as: str, user: Identity, group: Identity | None) -> bool:
        users, _, groups = (part.strip() for part in run_as.partition(":"))
        if group is None:
            return self._lists(users, user)
        is_member = any(f"%{name}" in user for name in group)
        return (user == self._caller or self._lists(users, user)) and (is_member or self._lists(groups, group))

    def _lists(self, items: str, identity: Identity) -> bool:
        return bool(self._verdict(items, identity.__contains__))

    def _verdict(self, items: str, matches: Callable[[str], bool], depth: int = _MAX_DEPTH) -> bool | None:
        """Whether the last item that matches is a plain one, and not a negated one. None if none matches."""
        for item in reversed(re.split(r"\s*(?<!\\),\s*", items)):
            name = item.lstrip("! ")
            if name in self._aliases and depth:
                verdict = self._verdict(self._aliases[name], matches, depth - 1)
            else:
                verdict = True if name == "ALL" or matches(name) else None
            if verdict is not None:
                return verdict != bool(item.removesuffix(name).count("!") % 2)
        return None


def _is_command(pattern: str, argv: list[str]) -> bool:
    if not pattern.startswith("/"):
        return False
    program, *arguments = re.sub(r"\\(.)", r"\1", pattern).split()
    (wanted_folder, wanted_name), (folder, name) = os.path.split(program), os.path.split(argv[0])
    # /bin is often a link to /usr/bin.
    same_program = os.path.realpath(wanted_folder) == os.path.realpath(folder) and fnmatchcase(name, wanted_name or "*")
    if arguments == ['""']:
        return same_program and len(argv) == 1
    return same_program and (not arguments or fnmatchcase(" ".join(argv[1:]), " ".join(arguments)))


def _lines(path: str, depth: int) -> Iterator[str]:
    try:
        with open(path, errors="replace") as file:
            found = os.fstat(file.fileno())
            text = file.read() if found.st_uid == 0 and not found.st_mode & 0o002 else ""
    except OSError:
        return
    for line in map(str.strip, text.replace("\\\n", " ").splitlines()):
        if included := _INCLUDE.match(line):
            target = os.path.join(os.path.dirname(path), included[2])
            for each in (_files_in(target) if included[1] else [target]) if depth else []:
                yield from _lines(each, depth - 1)
        elif line := _COMMENT.sub("", line).strip():
            yield line


def _files_in(folder: str) -> list[str]:
    """List an included folder as sudo does, without the backups that editors and package managers leave."""
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return [os.path.join(folder, name) for name in names if "." not in name and not name.endswith("~")]
