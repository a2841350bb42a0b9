"""`/files`: downloads and uploads."""

import posixpath
from collections.abc import AsyncIterable

from django.http import HttpRequest, HttpResponseBase, JsonResponse

from common import streams
from common.errors import Invalid
from gateways import uploads
from gateways.conventions import Json
from gateways.e2b.envd import access, filesystem
from workspaces.agent.files import schemas, transfer
from workspaces.agent.guests import Guest

MAX_METADATA_BYTES = 4096
MAX_FILES = 10_000
_METADATA_HEADER = b"x-metadata-"


@access.view("GET", "POST")
async def files(request: HttpRequest, guest: Guest) -> HttpResponseBase:
    response = await (_upload if request.method == "POST" else _download)(request, guest)
    response["Access-Control-Allow-Origin"] = "*"  # signed URLs are made for browsers, and no cookie counts here
    return response


async def _download(request: HttpRequest, guest: Guest) -> HttpResponseBase:
    wanted = schemas.ReadIn(path=request.GET.get("path", ""), user=access.user_of(request))
    download = await transfer.read(guest, wanted)
    return streams.attachment(download.chunks, posixpath.basename(wanted.path), download.size_bytes)


async def _upload(request: HttpRequest, guest: Guest) -> HttpResponseBase:
    async def write(name: str, content: AsyncIterable[bytes]) -> Json:
        wanted = schemas.WriteIn(path=request.GET.get("path") or name, user=access.user_of(request))
        entry = await transfer.write(guest, wanted, content, attributes)
        shown = {"name": entry.name, "path": entry.path, "type": "file"}
        return shown | ({"metadata": filesystem.metadata_of(entry)} if attributes else {})

    attributes = _attributes(request)
    chunks = streams.body_of(request).chunks(transfer.MAX_UPLOAD_BYTES)
    if request.headers.get("Content-Encoding") == "gzip":
        chunks = uploads.gunzipped(chunks)
    if request.content_type != "multipart/form-data":
        return JsonResponse([await write("", chunks)], safe=False)
    written: list[Json] = []
    async for field, name, content in uploads.parts(chunks, request.headers["Content-Type"]):
        if len(written) >= MAX_FILES:
            raise Invalid(f"One upload holds at most {MAX_FILES} files. The first {MAX_FILES} were written.")
        if field == "file":
            written.append(await write(name, content))
    return JsonResponse(written, safe=False)


def _attributes(request: HttpRequest) -> dict[str, str]:
    # From the scope, because Django drops headers with underscores in their names.
    attributes = {
        filesystem.METADATA_PREFIX + name.removeprefix(_METADATA_HEADER).decode("latin-1"): value.decode("latin-1")
        for name, value in reversed(request.scope["headers"])  # type: ignore[attr-defined]
        if name.startswith(_METADATA_HEADER)
    }
    text = "".join([*attributes, *attributes.values()])
    if len(text) > MAX_METADATA_BYTES or not (text.isascii() and text.isprintable()):
        raise Invalid(f"Metadata is printable ASCII, and at most {MAX_METADATA_BYTES} bytes in all.")
    return attributes
