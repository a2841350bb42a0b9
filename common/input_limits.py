"""Limits on the shape of JSON and of query strings, checked before either is parsed.

A value costs far more to parse and validate than to send, so a limit in bytes does not bound the work.
"""

import io
from collections.abc import AsyncIterable
from contextlib import ExitStack
from typing import TypeVar

from django.conf import settings
from django.http import QueryDict

from common import clients
from common.connection_limit import ConnectionLimit
from common.errors import RoostError, TooLarge

T = TypeVar("T", bytes, bytearray, str)

MAX_DEPTH = 32
MAX_FIELDS = 2_000
"""In one object."""
MAX_VALUES = 50_000
"""The fields of all objects and the items of all lists."""

_PIECE_BYTES = 64 * 1024
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'"[]{}:,\0'))
_MAX_MARKS = 8 * MAX_VALUES  # valid JSON has at most six for each value

_held_mib = ConnectionLimit(256, "A team's requests in progress may hold {} MiB of bodies.", retry_after_s=1)


class JsonMeter:
    """Measures a JSON text piece by piece, and raises as soon as it passes a limit. Syntax is left to the parser."""

    def __init__(self) -> None:
        self._escaping = self._in_string = False
        self._values = self._marks = 0
        self._fields: list[int] = []
        """How many fields each open object or list has had."""

    def feed(self, data: bytes | bytearray) -> None:
        for start in range(0, len(data), _PIECE_BYTES):
            self._count(self._punctuation(bytes(data[start : start + _PIECE_BYTES])))

    def _punctuation(self, piece: bytes) -> bytes:
        """Return the brackets, colons and commas that are outside strings."""
        piece = piece[self._escaping :].replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escaping = piece.endswith(b"\\")
        piece = piece.translate(None, _NOT_PUNCTUATION)
        if b"\0" in piece:  # Python would read UTF-16 too, in which these bytes mean other things
            raise RoostError("The body is not JSON in UTF-8. Send one JSON object.", code="invalid_json")
        parts = piece.split(b'"')
        outside = b"".join(parts[self._in_string :: 2])
        self._in_string ^= len(parts) % 2 == 0
        self._marks += len(parts) - 1 + len(outside)
        return outside

    def _count(self, punctuation: bytes) -> None:
        fields = self._fields
        self._values += sum(map(punctuation.count, b"[{,"))
        if self._values > MAX_VALUES or self._marks > _MAX_MARKS:
            raise TooLarge(f"JSON may hold at most {MAX_VALUES} values here. Send the rest in another request.")
        for mark in punctuation.replace(b",", b""):
            if mark in b"[{":
                fields.append(0)
                if len(fields) > MAX_DEPTH:
                    raise TooLarge(f"JSON may be nested at most {MAX_DEPTH} deep here.")
            elif fields and mark in b"]}":
                fields.pop()
            elif fields:
                fields[-1] += 1
                if fields[-1] > MAX_FIELDS:
                    raise TooLarge(f"A JSON object may have at most {MAX_FIELDS} fields here.")


async def read_body(chunks: AsyncIterable[bytes], content: io.BytesIO, held: ExitStack, *, is_json: bool) -> None:
    """Read a request's body into `content`, and stop at the first piece that passes a limit.

    It counts toward what its team has in memory until `held` is closed.
    """
    meter, counted_mib = JsonMeter(), 0
    async for chunk in chunks:
        if is_json:
            meter.feed(chunk)
        content.write(chunk)
        while counted_mib < content.tell() // 2**20:
            held.enter_context(_held_mib.slot(clients.owner()))
            counted_mib += 1
    content.seek(0)


def bounded_json(text: T) -> T:
    """Return a whole JSON text as it is, or raise if it is too wide or too deep."""
    JsonMeter().feed(text.encode(errors="replace") if isinstance(text, str) else text)
    return text


def bounded_query(text: T) -> T:
    """Return a query string as it is, or raise if it has more parameters than Django takes in a form."""
    limit = settings.DATA_UPLOAD_MAX_NUMBER_FIELDS
    if (text.count("&") if isinstance(text, str) else text.count(b"&")) >= limit:
        raise TooLarge(f"A query string may have at most {limit} parameters.")
    return text


def parse_query(text: bytes) -> dict[str, str]:
    return {name: str(value) for name, value in QueryDict(bounded_query(text)).items()}
