"""REST: files and folders."""

import posixpath

from django.http import HttpResponseBase
from ninja import Query, Router, Status

from accounts.callers import ApiRequest
from common import streams
from common.api import Text
from workspaces.agent import guests, rescue
from workspaces.agent.files import entries, schemas, transfer
from workspaces.agent.files.schemas import Entry

router = Router(tags=["files"])

FILES = "/workspaces/{id}/files"


@router.get(FILES, openapi_extra=streams.replies_with(streams.BYTES, "The file's bytes"))
async def read_file(request: ApiRequest, id: Text, wanted: Query[schemas.ReadIn]) -> HttpResponseBase:
    download = await transfer.read(await rescue.reach(request.auth, id), wanted)
    return streams.attachment(download.chunks, posixpath.basename(wanted.path), download.size_bytes)


@streams.upload(router, "PUT", FILES, response=Entry)
async def write_file(request: ApiRequest, id: Text, wanted: Query[schemas.WriteIn]) -> Entry:
    """Write a file. The body replaces the file once it has arrived whole. Missing folders are made."""
    chunks = streams.body_of(request).chunks(transfer.MAX_UPLOAD_BYTES)
    return await transfer.write(await guests.reach(request.auth, id), wanted, chunks)


@router.delete(FILES, response={204: None})
async def remove_file(request: ApiRequest, id: Text, wanted: Query[schemas.RemoveIn]) -> Status:
    await entries.remove(await guests.reach(request.auth, id), wanted)
    return Status(204, None)


@router.patch(FILES, response=Entry)
async def change_file(request: ApiRequest, id: Text, wanted: schemas.ChangeIn) -> Entry:
    """Set a file's mode, owner, size or times."""
    return await entries.change(await guests.reach(request.auth, id), wanted)


@router.get(f"{FILES}/stat", response=Entry)
async def stat_file(request: ApiRequest, id: Text, wanted: Query[schemas.StatIn]) -> Entry:
    return await entries.stat(await rescue.reach(request.auth, id), wanted)


@router.get(f"{FILES}/list", response=schemas.Listing)
async def list_folder(request: ApiRequest, id: Text, wanted: Query[schemas.ListIn]) -> schemas.Listing:
    return await entries.list_folder(await rescue.reach(request.auth, id), wanted)


@router.post(f"{FILES}/mkdir", response=Entry)
async def make_folder(request: ApiRequest, id: Text, wanted: schemas.FolderIn) -> Entry:
    return await entries.make_folder(await guests.reach(request.auth, id), wanted)


@router.post(f"{FILES}/move", response=Entry)
async def move_file(request: ApiRequest, id: Text, wanted: schemas.MoveIn) -> Entry:
    return await entries.move(await guests.reach(request.auth, id), wanted)


@router.post(f"{FILES}/link", response=Entry)
async def link_file(request: ApiRequest, id: Text, wanted: schemas.LinkIn) -> Entry:
    return await entries.link(await guests.reach(request.auth, id), wanted)


@router.get(f"{FILES}/find", response=schemas.Found)
async def find_files(request: ApiRequest, id: Text, wanted: Query[schemas.FindIn]) -> schemas.Found:
    """Search by name."""
    return await entries.find(await guests.reach(request.auth, id), wanted)


@router.get(f"{FILES}/grep", response=schemas.Matches)
async def grep_files(request: ApiRequest, id: Text, wanted: Query[schemas.GrepIn]) -> schemas.Matches:
    """Search by content. Binary files are passed over."""
    return await entries.grep(await guests.reach(request.auth, id), wanted)


@router.post(f"{FILES}/replace", response=schemas.Replaced)
async def replace_in_files(request: ApiRequest, id: Text, wanted: schemas.ReplaceIn) -> schemas.Replaced:
    return await entries.replace(await guests.reach(request.auth, id), wanted)


@router.get(f"{FILES}/watch", openapi_extra=streams.replies_with(streams.JSON_LINES, "One change a line"))
async def watch_folder(request: ApiRequest, id: Text, wanted: Query[schemas.WatchIn]) -> HttpResponseBase:
    return await streams.json_lines(entries.watch(await guests.reach(request.auth, id), wanted))


@router.get(f"{FILES}/tar", openapi_extra=streams.replies_with(streams.BYTES, "What is in the folder, as a tar"))
async def pack_folder(request: ApiRequest, id: Text, wanted: Query[schemas.PackIn]) -> HttpResponseBase:
    download = await transfer.pack(await rescue.reach(request.auth, id), wanted)
    name = posixpath.basename(wanted.path.rstrip("/")).strip(".~") or "files"
    return streams.attachment(download.chunks, f"{name}.tar.gz" if wanted.compress else f"{name}.tar")


@streams.upload(router, "PUT", f"{FILES}/tar", response=schemas.Unpacked)
async def unpack_folder(request: ApiRequest, id: Text, wanted: Query[schemas.PathIn]) -> schemas.Unpacked:
    """Unpack a tar, plain or compressed, into the folder."""
    chunks = streams.body_of(request).chunks(transfer.MAX_UPLOAD_BYTES)
    return await transfer.unpack(await guests.reach(request.auth, id), wanted, chunks)
