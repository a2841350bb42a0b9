"""The frames that the agent, the relay and its clients exchange. docs/reference/agent-protocol.md describes them.

Suspended guests keep the agent that they booted with, so nothing here may change its meaning.
"""

import binascii
import json
import struct
from enum import IntEnum
from typing import Any, NamedTuple, NoReturn

VERSION = 1

MAX_PAYLOAD_BYTES = 4 * 2**20
CHUNK_BYTES = 256 * 2**10
WINDOW_BYTES = 2**20
MAX_STREAMS = 1024

UNREACHABLE = "unreachable"
"""The code of a failure that says nothing about the operation: the guest is gone, or going."""

# No end of the mark is also its beginning, so a cut cannot make one. It is long because Python's search then skips
# along, and because data then hardly ever needs escaping, which would mean copying.
_MARK = b"\xc0\xf5\xc1\xf8\xfa\xf6\xfd"
_START, _END, _ESCAPED = _MARK + b"<", _MARK + b">", _MARK + b"="
_HEADER = struct.Struct("!BI")
_MAX_STUFFED_BYTES = (_HEADER.size + MAX_PAYLOAD_BYTES) * len(_ESCAPED) // len(_MARK) + 3 * len(_START)
_BYTES_KEY = "\0bytes"

Message = dict[str, Any]


class Kind(IntEnum):
    HELLO = 1
    STATE = 2
    OPEN = 3
    DATA = 4
    NOTE = 5
    END = 6
    CREDIT = 7
    RESULT = 8
    ERROR = 9


class Frame(NamedTuple):
    kind: int
    stream: int
    payload: bytes


class WireError(Exception):
    """The other side broke the protocol."""


def is_control(op: str) -> bool:
    """Whether a quiesced guest still serves this operation."""
    named = op in ("ping", "setup", "activity", "quiesce", "hold", "sync", "shutdown")
    return named or op.startswith(("disks.", "network."))


def encode(kind: int, stream: int, payload: bytes = b"") -> bytes:
    return b"".join((_START, (_HEADER.pack(kind, stream) + payload).replace(_MARK, _ESCAPED), _END))


class Parser:
    """Finds the whole frames in any bytes, and drops the rest."""

    def __init__(self) -> None:
        self.pending = bytearray()

    def feed(self, data: bytes) -> list[Frame]:
        pending, frames = self.pending, []
        searched = max(len(pending) - len(_END) + 1, 0)
        pending += data
        while (end := pending.find(_END, searched)) >= 0:
            if (start := pending.rfind(_START, 0, end)) >= 0:
                body = bytes(memoryview(pending)[start + len(_START) : end]).replace(_ESCAPED, _MARK)
                if 0 <= len(body) - _HEADER.size <= MAX_PAYLOAD_BYTES:
                    kind, stream = _HEADER.unpack_from(body)
                    frames.append(Frame(kind, stream, body[_HEADER.size :]))
            del pending[: end + len(_END)]
            searched = 0
        if len(pending) > _MAX_STUFFED_BYTES:
            start = pending.rfind(_START, len(pending) - _MAX_STUFFED_BYTES + len(_START))
            del pending[: start if start >= 0 else -len(_START)]
        return frames


def pack(message: Message) -> bytes:
    """Encode a message as JSON, in which values may also be bytes."""
    payload = _encoder.encode(message).encode()
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise WireError(f"A message to or from a workspace holds at most {MAX_PAYLOAD_BYTES} bytes.")
    return payload


def unpack(payload: bytes) -> Message:
    try:
        message = _decoder.decode(payload.decode())
    except (ValueError, TypeError, RecursionError) as error:
        raise WireError("A message is not valid JSON.") from error
    if not isinstance(message, dict):
        raise WireError("A message is not a JSON object.")
    return message


def failure(code: str, message: str) -> bytes:
    """The payload of an ERROR frame."""
    return pack({"code": code, "message": message[:2000]})


def undelivered(message: str) -> bytes:
    """The payload of an ERROR frame for a request that the guest has not begun to act on."""
    return pack({"code": UNREACHABLE, "message": message, "undelivered": True})


def _wrap_bytes(value: bytes) -> Message:
    return {_BYTES_KEY: binascii.b2a_base64(value, newline=False).decode()}


def _unwrap_bytes(value: Message) -> Message | bytes:
    return binascii.a2b_base64(value[_BYTES_KEY]) if _BYTES_KEY in value else value


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)


_encoder = json.JSONEncoder(separators=(",", ":"), default=_wrap_bytes, allow_nan=False)
_decoder = json.JSONDecoder(object_hook=_unwrap_bytes, parse_constant=_refuse_constant)
