"""Quotes and variables in a Dockerfile's arguments, which are like a shell's but are not given to one."""

import re
from collections.abc import Mapping

MAX_CHARACTERS = 100_000
_MAX_DEPTH = 20
_NAME = re.compile(r"\w+", re.ASCII)
_BRACED = re.compile(r"\{(\w+)(:?)([-+?}])", re.ASCII)


def split(text: str, escape: str = "\\") -> list[str]:
    """Split text into words, which keep their quotes."""
    mark = re.escape(escape)
    return re.findall(rf"""(?:{mark}.|"(?:{mark}.|[^"{mark}])*+"|'[^']*+'|\S)++""", text, re.DOTALL)


def expand(text: str, variables: Mapping[str, str], escape: str = "\\", *, quotes: bool = True) -> str:
    """Substitute variables and remove quotes, or raise ValueError.

    Without `quotes`, as in a here-document, quotes are ordinary characters.
    """
    return _Expansion(text, variables, escape, quotes).until("")


def quote(text: str) -> str:
    """The word that expands to `text`."""
    return re.sub(r"""[\\"'$\s]""", r"\\\g<0>", text) or '""'


class _Expansion:
    def __init__(self, text: str, variables: Mapping[str, str], escape: str, quotes: bool) -> None:
        self._text, self._variables, self._escape, self._quotes = text, variables, escape, quotes
        self._at = 0

    def until(self, closer: str, depth: int = 0) -> str:
        if depth > _MAX_DEPTH:
            raise ValueError(f"variables are nested more than {_MAX_DEPTH} deep")
        quoted, result = closer == '"' or not self._quotes, ""
        while (character := self._take()) != closer:
            if not character:
                raise ValueError(f"a closing {closer} is missing")
            if character == self._escape:
                special = self._text.startswith(("$", self._escape, closer or "$"), self._at)
                result += self._take() if special or not quoted else character
            elif character == "$":
                result += self._variable(depth)
            elif character == '"' and not quoted:
                result += self.until('"', depth + 1)
            elif character == "'" and not quoted:
                literal, closed, _ = self._text[self._at :].partition("'")
                if not closed:
                    raise ValueError("a closing ' is missing")
                result += literal
                self._at += len(literal) + 1
            else:
                result += character
            if len(result) > MAX_CHARACTERS:
                raise ValueError(f"a value is longer than {MAX_CHARACTERS} characters")
        return result

    def _take(self) -> str:
        self._at += 1
        return self._text[self._at - 1 : self._at]

    def _variable(self, depth: int) -> str:
        if plain := _NAME.match(self._text, self._at):
            self._at = plain.end()
            return self._variables.get(plain[0], "")
        if not self._text.startswith("{", self._at):
            return "$"
        if not (braced := _BRACED.match(self._text, self._at)):
            forms = "${NAME}, ${NAME:-default}, ${NAME:+other} and ${NAME:?message}"
            raise ValueError(f"${self._text[self._at :][:30]} is not supported. Variables take the forms {forms}")
        self._at = braced.end()
        name, colon, operator = braced.groups()
        value = self._variables.get(name, "")
        if operator == "}":
            return value
        word, is_set = self.until("}", depth + 1), bool(value) if colon else name in self._variables
        if operator == "+":
            return word if is_set else ""
        if operator == "?" and not is_set:
            raise ValueError(f"{name} {word or 'must be set'}")
        return value if is_set else word
