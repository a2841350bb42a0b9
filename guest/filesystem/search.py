"""Finding by name and by content, and replacing."""

import contextlib
import errno
import itertools
import os
import re
from collections.abc import Iterator
from typing import Any

from guest.filesystem import drafts, entries

MAX_LINE_CHARACTERS = 500
MAX_SCANNED_LINE_CHARACTERS = 1 << 20
MAX_REPLACED_BYTES = 32 << 20


def _compile(pattern: str, regex: bool, ignore_case: bool) -> re.Pattern[str]:
    try:
        return re.compile(pattern if regex else re.escape(pattern), re.MULTILINE | (re.I if ignore_case else 0))
    except (re.error, OverflowError, RecursionError) as error:
        raise OSError(errno.EINVAL, f"The pattern is not a regular expression: {error}") from None


def _limited(found: Iterator[dict[str, Any]], limit: int) -> dict[str, Any]:
    items = list(itertools.islice(found, limit + 1))
    return {"items": items[:limit], "truncated": len(items) > limit}


def find(path: str, pattern: str, exclude: list[str], limit: int) -> dict[str, Any]:
    def found() -> Iterator[dict[str, Any]]:
        names = entries.Names()
        for relative in entries.walk(path, exclude=exclude):
            if entries.matches(relative, [pattern]):
                with contextlib.suppress(OSError):
                    yield entries.describe(os.path.join(path, relative), names)

    return _limited(found(), limit)


def grep(
    path: str, pattern: str, regex: bool, ignore_case: bool, include: list[str], exclude: list[str], limit: int
) -> dict[str, Any]:
    expression = _compile(pattern, regex, ignore_case)

    def found() -> Iterator[dict[str, Any]]:
        for relative in entries.walk(path, exclude=exclude):
            file = os.path.join(path, relative)
            if (not include or entries.matches(relative, include)) and not os.path.islink(file):
                with contextlib.suppress(OSError):
                    yield from _matching_lines(file, expression)

    return _limited(found() if os.path.isdir(path) else _matching_lines(path, expression), limit)


def _matching_lines(path: str, expression: re.Pattern[str]) -> Iterator[dict[str, Any]]:
    with open(drafts.open_regular(path, os.O_RDONLY), encoding="utf-8-sig", errors="replace") as file:
        if b"\0" in file.buffer.peek(8192):  # type: ignore[attr-defined]
            return
        number = 1
        while line := file.readline(MAX_SCANNED_LINE_CHARACTERS):
            if match := expression.search(text := line.removesuffix("\n")):
                start = 0 if match.end() <= MAX_LINE_CHARACTERS else max(0, match.start() - MAX_LINE_CHARACTERS // 2)
                excerpt = text[start : start + MAX_LINE_CHARACTERS]
                yield {"path": entries.printable(path), "line": number, "column": match.start() + 1, "text": excerpt}
            number += line.endswith("\n")


def replace(paths: list[str], pattern: str, replacement: str, regex: bool, ignore_case: bool) -> dict[str, Any]:
    expression = _compile(pattern.replace("\r\n", "\n"), regex, ignore_case)
    replacement = replacement.replace("\r\n", "\n")
    template = replacement if regex else replacement.replace("\\", r"\\")
    try:
        expression.sub(template, "")
    except (re.error, IndexError) as error:
        raise OSError(errno.EINVAL, f"The replacement does not fit the pattern: {error}") from None

    def outcome(path: str) -> dict[str, Any]:
        try:
            return {"path": path, "replacements": _replace_in(path, expression, template)}
        except OSError as error:
            return {"path": path, "replacements": 0, "error": error.strerror}

    return {"items": [outcome(path) for path in paths]}


def _replace_in(path: str, expression: re.Pattern[str], template: str) -> int:
    """Replace the matches in one file, and return their number.

    A byte order mark, CRLF line ends and bytes that are not UTF-8 all stay as they were.
    """
    with open(drafts.open_regular(path, os.O_RDONLY), "rb") as file:
        content = file.read(MAX_REPLACED_BYTES + 1)
    if len(content) > MAX_REPLACED_BYTES:
        raise OSError(errno.EFBIG, f"Larger than {MAX_REPLACED_BYTES >> 20} MiB")
    text = os.fsdecode(content)
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    newline = "\r\n" if text.count("\r\n") == text.count("\n") > 0 else "\n"
    text, count = expression.subn(template, text.removeprefix(mark).replace(newline, "\n"))
    if count:
        with contextlib.closing(drafts.Draft(path)) as draft:
            drafts.write_all(draft.descriptor, os.fsencode(mark + text.replace("\n", newline)))
            draft.commit()
    return count
