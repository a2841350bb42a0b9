"""Decodes gzip and multipart request bodies as they arrive."""

import zlib
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from common.errors import Invalid

_CHUNK_BYTES = 256 * 1024


async def gunzipped(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
    try:
        async for chunk in chunks:
            while data := inflater.decompress(chunk, _CHUNK_BYTES):
                yield data
                chunk = inflater.unconsumed_tail
    except zlib.error as error:
        raise Invalid(f"The body is not gzip: {error}.") from None
    if not inflater.eof or inflater.unused_data:
        raise Invalid("The body is not one whole gzip stream.")


async def parts(
    chunks: AsyncIterable[bytes], content_type: str
) -> AsyncIterator[tuple[str, str, AsyncIterator[bytes]]]:
    """Yield the field name, file name and content of each part of a form. A part that is cut short raises."""

    inside = False

    async def content() -> AsyncIterator[bytes]:
        nonlocal inside
        while inside:
            if isinstance(piece := await anext(pieces), bytes):
                yield piece
            else:
                inside = False

    pieces = _pieces(chunks, parse_options_header(content_type)[1].get(b"boundary", b""))
    async for names in pieces:
        assert isinstance(names, dict)
        inside = True
        yield (
            names.get(b"name", b"").decode(errors="replace"),
            names.get(b"filename", b"").decode(errors="replace"),
            content(),
        )
        async for _ in content():
            pass


async def _pieces(chunks: AsyncIterable[bytes], boundary: bytes) -> AsyncIterator[dict[bytes, bytes] | bytes | None]:
    """Yield, for each part, its Content-Disposition parameters, then its bytes, then None."""
    found: deque[dict[bytes, bytes] | bytes | None] = deque()
    name, value, ended = bytearray(), bytearray(), []
    headers: dict[bytes, bytes] = {}

    def end_header() -> None:
        headers[bytes(name).lower()] = bytes(value)
        name.clear()
        value.clear()

    try:
        parser = MultipartParser(
            boundary,
            {
                "on_part_begin": headers.clear,
                "on_header_field": lambda data, start, end: name.extend(data[start:end]),
                "on_header_value": lambda data, start, end: value.extend(data[start:end]),
                "on_header_end": end_header,
                "on_headers_finished": lambda: found.append(
                    parse_options_header(headers.get(b"content-disposition"))[1]
                ),
                "on_part_data": lambda data, start, end: found.append(bytes(data[start:end])),
                "on_part_end": lambda: found.append(None),
                "on_end": lambda: ended.append(True),
            },
        )
        async for chunk in chunks:
            parser.write(chunk)
            while found:
                yield found.popleft()
    except FormParserError as error:
        raise Invalid(f"The body is not a multipart form: {error}.") from None
    if not ended:
        raise Invalid("The multipart form ends before its last boundary.")
