"""Reads a Dockerfile into instructions. Variables are left for the build, which knows the base image's."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from machines.images.errors import ImageError
from machines.images.words import split

MAX_INSTRUCTIONS = 500
MAX_STAGES = 50
IGNORED = ("EXPOSE", "HEALTHCHECK", "LABEL", "MAINTAINER", "STOPSIGNAL", "VOLUME")
"""They tell Docker how to run a container, and change no file or variable."""

_FLAGS: dict[str, tuple[str, ...]] = {
    "FROM": ("platform",),
    "COPY": ("chmod", "chown", "from", "link"),
    "ADD": ("chmod", "chown", "link"),
    **dict.fromkeys(("ARG", "CMD", "ENTRYPOINT", "ENV", "RUN", "SHELL", "USER", "WORKDIR"), ()),
}
_DIRECTIVE = re.compile(r"\s*#\s*(syntax|escape|check)\s*=\s*(.*)", re.IGNORECASE)
_FLAG = re.compile(r"--([\w-]+)(?:=(\S*))?\s*")
_HERE_DOCUMENT = re.compile(r"""\d*<<(-?)(["']?)([A-Za-z_][\w.-]*)\2""")


@dataclass
class Instruction:
    keyword: str
    text: str
    """What follows the keyword and the flags."""
    place: str = ""
    """Such as `line 3`, for errors."""
    flags: dict[str, str] = field(default_factory=dict)
    documents: dict[str, str] = field(default_factory=dict)
    """Here-documents, by their marker as it is written."""
    escape: str = "\\"

    def __str__(self) -> str:
        flags = (f"--{name}={value}".rstrip("=") for name, value in self.flags.items())
        return " ".join([self.keyword, *flags, self.text])

    @property
    def listed(self) -> list[str] | None:
        """The instruction's arguments, if they are written as a JSON list."""
        with suppress(ValueError, RecursionError):
            found = json.loads(self.text)
            if isinstance(found, list) and all(isinstance(each, str) for each in found):
                return found
        return None

    @property
    def words(self) -> list[str]:
        return split(self.text, self.escape)

    def refusal(self, problem: str, code: str = "bad_dockerfile") -> ImageError:
        return ImageError(code, f"{self.place.capitalize()}: {problem.rstrip('.')}.")


def parse(text: str) -> list[Instruction]:
    lines = re.split(r"\r*\n|\r", text.removeprefix("\ufeff"))
    escape, numbered = _escape_character(lines), enumerate(lines, 1)
    instructions: list[Instruction] = []
    for number, line in numbered:
        if _is_blank(line) or not (whole := _joined(line, numbered, escape).split(maxsplit=1)):
            continue
        instruction = Instruction(whole[0].upper(), "".join(whole[1:]).strip(), f"line {number}", escape=escape)
        if instruction.keyword not in IGNORED:
            _take_flags(instruction)
            _take_documents(instruction, numbered)
            _check(instruction)
        instructions.append(instruction)
        if len(instructions) > MAX_INSTRUCTIONS:
            raise instruction.refusal(f"a Dockerfile may have at most {MAX_INSTRUCTIONS} instructions")
    keywords = [each.keyword for each in instructions if each.keyword != "ARG"]
    if keywords[:1] != ["FROM"]:
        raise ImageError("bad_dockerfile", "A Dockerfile begins with FROM. Only ARG may come before it.")
    if keywords.count("FROM") > MAX_STAGES:
        raise ImageError("bad_dockerfile", f"A Dockerfile may have at most {MAX_STAGES} stages.")
    return instructions


def delimiter(marker: str) -> str:
    """The word that ends a here-document."""
    return marker.partition("<<")[2].removeprefix("-").strip("\"'")


def _escape_character(lines: list[str]) -> str:
    for line in lines:
        if not (directive := _DIRECTIVE.fullmatch(line)):
            break
        if directive[1].lower() == "escape" and directive[2].strip() == "`":
            return "`"
    return "\\"


def _is_blank(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def _joined(line: str, following: Iterator[tuple[int, str]], escape: str) -> str:
    parts = []
    while line.rstrip(" \t").endswith(escape):
        parts.append(line.rstrip(" \t")[:-1])
        line = next((each for _, each in following if not _is_blank(each)), "")
    return "".join([*parts, line])


def _take_flags(instruction: Instruction) -> None:
    keyword = instruction.keyword
    if keyword not in _FLAGS:
        known = ", ".join(sorted([*_FLAGS, *IGNORED]))
        raise instruction.refusal(f"{keyword[:40]} is not supported. These are: {known}", "unsupported_instruction")
    while flag := _FLAG.match(instruction.text):
        if (name := flag[1].lower()) not in _FLAGS[keyword]:
            raise instruction.refusal(f"{keyword} --{name[:40]} is not supported", "unsupported_instruction")
        instruction.flags[name], instruction.text = flag[2] or "", instruction.text[flag.end() :]


def _take_documents(instruction: Instruction, following: Iterator[tuple[int, str]]) -> None:
    if instruction.keyword not in ("RUN", "COPY", "ADD") or instruction.listed is not None:
        return
    for marker in filter(None, map(_HERE_DOCUMENT.fullmatch, instruction.words)):
        body = []
        for _, line in following:
            if (line := line.lstrip("\t") if marker[1] else line) == marker[3]:
                break
            body.append(f"{line}\n")
        else:
            raise instruction.refusal(f"no line {marker[3]} ends the here-document")
        instruction.documents[marker[0]] = "".join(body)


def _check(instruction: Instruction) -> None:
    keyword, given = instruction.keyword, instruction.listed or instruction.words
    if not given:
        raise instruction.refusal(f"{keyword} needs an argument")
    if keyword == "FROM" and not (len(given) == 1 or (len(given) == 3 and given[1].upper() == "AS")):
        raise instruction.refusal("write FROM image, or FROM image AS name")
    if keyword in ("COPY", "ADD") and len(given) < 2:
        raise instruction.refusal(f"{keyword} needs a source and a destination")
    if keyword == "SHELL" and not instruction.listed:
        raise instruction.refusal('write SHELL as a JSON list, such as ["/bin/bash", "-c"]')
    if keyword == "ENV" and not (all("=" in word for word in given) if "=" in given[0] else len(given) > 1):
        raise instruction.refusal("write ENV NAME=value, with quotes around a value that has spaces")
    if keyword == "ADD" and any(re.match(r"\w+://|git@", source) for source in given[:-1]):
        advice = "ADD from a URL is not supported. Fetch it with RUN curl or RUN git clone"
        raise instruction.refusal(advice, "unsupported_instruction")
