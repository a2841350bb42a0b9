"""What HTTP requests and WebSockets share on their way to a guest."""

from collections.abc import Iterable

from common.errors import RoostError
from common.streams import Scope

Headers = list[tuple[bytes, bytes]]

HOP_BY_HOP = {
    b"connection",
    b"expect",
    b"keep-alive",
    b"proxy-authenticate",
    b"proxy-authorization",
    b"proxy-connection",
    b"te",
    b"trailer",
    b"transfer-encoding",
    b"upgrade",
}


class BadGateway(RoostError):
    """The server in the workspace failed, not Roost."""

    status, code = 502, "bad_gateway"


def end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """The headers, named in lower case, that are meant for the far end and not for this hop."""
    headers = list(headers)
    dropped = set(HOP_BY_HOP)
    for name, value in headers:
        if name == b"connection":
            dropped |= {word.strip() for word in value.lower().split(b",")} - {b"host", b"content-length"}
        elif name == b"transfer-encoding":
            dropped.add(b"content-length")  # the chunks decide the length, whatever this claims
    return [(name, value) for name, value in headers if name not in dropped]


def target(scope: Scope) -> bytes:
    return scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
