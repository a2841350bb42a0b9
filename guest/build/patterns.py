"""Wildcards in COPY, and the rules of .dockerignore."""

import os
import re

_TOKEN = re.compile(r"\*\*/?|\\.|\[[^\]]+\]|.", re.DOTALL)
_MEANINGS = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def compiled(pattern: str) -> re.Pattern[str]:
    def meaning(token: str) -> str:
        return _MEANINGS.get(token) or (token if token[0] == "[" and token[1:] else re.escape(token[-1]))

    try:
        return re.compile("".join(map(meaning, _TOKEN.findall(pattern))), re.DOTALL)
    except re.error:
        return re.compile(re.escape(pattern))


def matches(source: str) -> list[str]:
    """The paths that a source names. Unlike in a shell, `*` matches a leading dot too."""
    found = ["/"]
    for part in filter(None, os.path.normpath("/" + source).split("/")):
        if re.search(r"[*?\[]", part):
            pattern, folders = compiled(part), filter(os.path.isdir, found)
            found = [
                os.path.join(it, name) for it in folders for name in sorted(os.listdir(it)) if pattern.fullmatch(name)
            ]
        else:
            found = [os.path.join(each, part) for each in found]
    return [path for path in found if os.path.exists(path)]


class Ignored:
    """The paths that a .dockerignore leaves out. The last rule that matches a path, or a folder above it, decides."""

    def __init__(self, content: bytes = b"") -> None:
        self._rules: list[tuple[re.Pattern[str], bool]] = []
        for line in os.fsdecode(content).removeprefix("\ufeff").splitlines():
            if (rule := line.strip()) and not line.startswith("#"):
                pattern = os.path.normpath("/" + rule.removeprefix("!").strip().lstrip("/"))
                self._rules.append((compiled(pattern), not rule.startswith("!")))
        self.has_exceptions = not all(ignores for _, ignores in self._rules)

    def __contains__(self, path: str) -> bool:
        candidates = [path[: slash.start()] for slash in re.finditer("(?<=.)/", path + "/") if path != "/"]
        return next((ignores for rule, ignores in reversed(self._rules) if any(map(rule.fullmatch, candidates))), False)
