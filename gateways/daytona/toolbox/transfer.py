"""Uploads and downloads, as multipart forms that are never held whole."""

import json
import posixpath
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from urllib.parse import quote
from uuid import UUID

from django.http import HttpRequest, HttpResponseBase, JsonResponse
from ninja import Router
from pydantic import Field

from accounts import callers
from accounts.callers import ApiRequest
from billing import throttle
from common import streams
from common.api import Text
from common.db import db
from common.errors import Invalid, RoostError, TooLarge
from gateways import uploads
from gateways.conventions import Body, Json
from gateways.daytona import signing, wire
from gateways.daytona.sandboxes import reach
from gateways.daytona.toolbox.files import FILES
from workspaces.agent import rescue
from workspaces.agent.fields import Path
from workspaces.agent.files import schemas, transfer
from workspaces.agent.guests import Guest

router = Router()

MAX_FILES = 10_000
_MAX_PATH_BYTES = 4096


class Paths(Body):
    paths: list[Path] = Field(max_length=MAX_FILES)


def _parts(request: HttpRequest) -> AsyncIterator[tuple[str, str, AsyncIterator[bytes]]]:
    return uploads.parts(_chunks(request), request.headers.get("Content-Type", ""))


def _chunks(request: HttpRequest) -> AsyncIterator[bytes]:
    return streams.body_of(request).chunks(transfer.MAX_UPLOAD_BYTES)


async def _path_in(content: AsyncIterator[bytes]) -> str:
    path = b""
    async for chunk in content:
        if len(path := path + chunk) > _MAX_PATH_BYTES:
            raise TooLarge(f"A path has at most {_MAX_PATH_BYTES} bytes.")
    return path.decode(errors="replace")


@streams.upload(router, "POST", f"{FILES}/bulk-upload")
async def upload_files(request: ApiRequest, id: Text) -> HttpResponseBase:
    """Write each file of a form.

    `files[N].path` comes before `files[N].file`. One file's failure does not hold up the rest.
    """
    guest, paths, errors = await reach(request.auth, id), dict[str, str](), list[str]()
    async for field, _, content in _parts(request):
        number, _, kind = field[:100].rpartition(".")
        if kind == "path":
            paths[number] = await _path_in(content)
        elif number not in paths:
            raise Invalid(f"{field[:100]}: send {number}.path before it.")
        else:
            try:
                await transfer.write(guest, schemas.WriteIn(path=paths[number]), content)
            except RoostError as error:
                if error.code == Invalid.code:  # the form itself may be broken
                    raise
                errors.append(f"{paths[number]}: {error.message}")
        if max(len(paths), len(errors)) > MAX_FILES:
            raise TooLarge(f"One request takes at most {MAX_FILES} files.")
    return JsonResponse({"errors": errors}, status=400 if errors else 200)


@router.post(f"{FILES}/bulk-download")
async def download_files(request: ApiRequest, id: Text, wanted: Paths) -> HttpResponseBase:
    guest, boundary = await reach(request.auth, id, kind=rescue.Files), secrets.token_hex(16)

    def head(name: str, path: str, content_type: str, size_bytes: int | None = None) -> bytes:
        plain = path.replace("\\", "\\\\").replace('"', '\\"') if path.isascii() and path.isprintable() else quote(path)
        lines = [
            f"--{boundary}",
            f'Content-Disposition: form-data; name="{name}"; filename="{plain}"; filename*=utf-8\'\'{quote(path, "")}',
            f"Content-Type: {content_type}",
            *([] if size_bytes is None else [f"Content-Length: {size_bytes}"]),
        ]
        return "\r\n".join([*lines, "", ""]).encode()

    async def form() -> AsyncGenerator[bytes, None]:
        for path in wanted.paths:
            try:
                download = await transfer.read(guest, schemas.ReadIn(path=path))
            except RoostError as error:
                yield head("error", path, "application/json") + json.dumps(wire.as_json(error)).encode()
            else:
                async with aclosing(download.chunks) as chunks:
                    yield head("file", path, streams.BYTES, download.size_bytes)
                    async for chunk in chunks:
                        yield chunk
            yield b"\r\n"
        yield f"--{boundary}--\r\n".encode()

    response = streams.attachment(form(), "files")
    response["Content-Type"] = f"multipart/form-data; boundary={boundary}"
    return response


async def _reach_signed(request: ApiRequest, id: UUID, path: str, expires: int, signature: str) -> Guest:
    if signature:
        request.auth = await db(signing.signer, id, str(request.method), path, expires, signature)
    else:
        request.auth = await db(callers.from_token, request.headers.get("Authorization", "").partition(" ")[2])
    await throttle.check(request.auth)
    return await reach(request.auth, str(id), kind=rescue.Files if request.method == "GET" else Guest)


@router.get(f"{FILES}/download", auth=None)
async def download_file(
    request: ApiRequest, id: UUID, path: Text, expires: int = 0, signature: Text = ""
) -> HttpResponseBase:
    guest = await _reach_signed(request, id, path, expires, signature)
    download = await transfer.read(guest, schemas.ReadIn(path=path))
    return streams.attachment(download.chunks, posixpath.basename(path), download.size_bytes)


@streams.upload(router, "POST", f"{FILES}/upload-v2", auth=None)
async def upload_file(request: ApiRequest, id: UUID, path: Text, expires: int = 0, signature: Text = "") -> Json:
    """Write one file, sent as the field `file` of a form or as the whole body."""
    guest, wanted, entry = await _reach_signed(request, id, path, expires, signature), schemas.WriteIn(path=path), None
    if request.content_type == "multipart/form-data":
        async for field, _, content in _parts(request):
            if field == "file":
                entry = await transfer.write(guest, wanted, content)
    else:
        entry = await transfer.write(guest, wanted, _chunks(request))
    if entry is None:
        raise Invalid("file: the form has no such field.")
    return {"name": entry.name, "path": entry.path, "type": "file"}
