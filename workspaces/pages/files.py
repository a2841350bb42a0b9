"""The files panel. Paths travel in the query, since a form would change a line break in a name."""

import posixpath
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any
from uuid import UUID

from django.http import HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_http_methods, require_POST

from accounts.pages.access import PageRequest, team_page
from accounts.pages.forms import parse
from common import streams
from common.db import db
from common.errors import Conflict, Invalid, NotFound, RoostError
from workspaces import access
from workspaces.agent import guests, rescue
from workspaces.agent.files import editing, entries, schemas, transfer
from workspaces.agent.guests import Guest
from workspaces.lifecycle import requests, waiting
from workspaces.models import Workspace

MAX_DROPPED = 1000
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


@team_page
async def show(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    """Show a folder or a file, or for a stopped workspace the form that exports its files."""
    workspace = await db(access.workspace, request.caller, workspace_id, "use")
    if requests.is_off(workspace) and not await rescue.is_out_of_budget(workspace):
        if "while_off" in request.GET:
            return HttpResponse(status=204)
        return await db(_rescue, request, await waiting.settled(workspace))
    return await _show(request, await rescue.reach(request.caller, workspace_id), _path(request))


@require_POST
@team_page
async def save(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    guest, where, form = await guests.reach(request.caller, workspace_id), _path(request), request.POST
    edited = editing.Document(form.get("text", ""), form.get("version", ""), "crlf" in form)
    try:
        await editing.save(guest, where, edited, overwrite="overwrite" in form)
    except Conflict as error:
        if error.code != "file_changed":
            raise
        return await _render(request, guest, "_file.html", where, document=edited, conflict=error.message)
    return await _show(request, guest, where, saved=True)


@require_POST
@team_page
async def arrange(request: PageRequest, workspace_id: UUID, action: str) -> HttpResponse:
    guest, where = await guests.reach(request.caller, workspace_id), _path(request)
    folder = where if action.startswith("new_") else posixpath.dirname(where)
    named = "" if action == "remove" else _below(folder, request.POST.get("name", "").strip())
    if action == "remove":
        await entries.remove(guest, schemas.RemoveIn(path=where, recursive=True))
    elif action == "rename":
        await entries.move(guest, schemas.MoveIn(path=where, destination=named))
    elif action == "new_folder":
        await entries.make_folder(guest, schemas.FolderIn(path=named, exist_ok=False))
    else:  # appending nothing leaves a file that is there as it is
        await transfer.write(guest, schemas.WriteIn(path=named, append=True), streams.whole(b""))
        return await _show(request, guest, named)
    return await _show(request, guest, folder)


@require_POST
@team_page
async def taken(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    """Report which of the names that are about to be uploaded exist already."""
    guest, names, found = await guests.reach(request.caller, workspace_id), request.POST.getlist("name"), []
    if len(names) > MAX_DROPPED:
        raise Invalid(f"Drop at most {MAX_DROPPED} items at once, or the folder that holds them.")
    for name in names:
        with suppress(NotFound):
            await entries.stat(guest, schemas.StatIn(path=_below(_path(request), name)))
            found.append(name)
    return JsonResponse({"names": found})


@require_http_methods(["PUT"])
@team_page
async def upload(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    """Write the body to a file. A path that ends in a slash makes a folder instead."""
    guest, where = await guests.reach(request.caller, workspace_id), _path(request)
    if where.endswith("/"):
        await entries.make_folder(guest, schemas.FolderIn(path=where))
    else:
        chunks = streams.body_of(request).chunks(transfer.MAX_UPLOAD_BYTES)
        await transfer.write(guest, schemas.WriteIn(path=where), chunks)
    return HttpResponse(status=204)


@team_page
async def download(request: PageRequest, workspace_id: UUID) -> HttpResponseBase:
    guest = await rescue.reach(request.caller, workspace_id)
    entry = await entries.stat(guest, schemas.StatIn(path=_path(request), follow=True))
    if entry.type == "directory":
        packed = await transfer.pack(guest, schemas.PackIn(path=_path(request), compress=True))
        return streams.attachment(packed.chunks, f"{entry.name or 'files'}.tar.gz")
    file = await transfer.read(guest, schemas.ReadIn(path=_path(request)))
    return streams.attachment(file.chunks, entry.name, file.size_bytes)


@team_page
async def export(request: PageRequest, workspace_id: UUID) -> HttpResponseBase:
    return await rescue.export(request.caller, workspace_id, parse(rescue.ExportIn, path=request.GET.get("path", "/")))


def _path(request: PageRequest) -> str:
    return parse(schemas.PathIn, path=request.GET.get("path") or ".").path


def _below(folder: str, name: str) -> str:
    if not name.strip("./"):
        raise Invalid("Give it a name.")
    return parse(schemas.PathIn, path=posixpath.join(folder, name)).path


async def _show(request: PageRequest, guest: Guest, where: str, **more: Any) -> HttpResponse:
    try:
        entry = await entries.stat(guest, schemas.StatIn(path=where, follow=True))
        if entry.type != "directory":
            is_picture = entry.name.lower().endswith(_PICTURES)
            document = None if is_picture else await editing.load(guest, entry.path)
            more |= {"entry": entry, "document": document, "is_picture": is_picture}
            return await _render(request, guest, "_file.html", entry.path, **more)
        wanted = parse(schemas.ListIn, path=entry.path, cursor=request.GET.get("cursor"))
        listing = await entries.list_folder(guest, wanted)
    except RoostError as error:
        if "refresh" not in request.GET:
            raise
        return await _render(request, guest, "_folder.html", where, error=error.message)  # its crumbs lead out
    rows = [(each, "directory" in (each.type, each.target_type)) for each in listing.items]
    rows.sort(key=lambda row: (not row[1], row[0].name.startswith("."), row[0].name.casefold()))
    return await _render(request, guest, "_folder.html", entry.path, rows=rows, next_cursor=listing.next_cursor)


async def _render(request: PageRequest, guest: Guest, template: str, where: str, **context: Any) -> HttpResponse:
    place = PurePosixPath(where)
    context |= {"workspace": guest.workspace, "path": where, "crumbs": [*reversed(place.parents), place]}
    return await db(render, request, f"files/{template}", context)


def _rescue(request: PageRequest, workspace: Workspace) -> HttpResponse:
    home = workspace.image_config.get("workdir", "")
    context = {"workspace": workspace, "home": home if home.strip("/") else "", "mounts": workspace.attachments.all()}
    return render(request, "files/_rescue.html", context)


app_name = "files"
_PANEL = "workspaces/<uuid:workspace_id>/files"
streams.stream_route("PUT", "/workspaces/{id}/files/upload/")
urlpatterns = [
    path(f"{_PANEL}/", show, name="show"),
    *(path(f"{_PANEL}/{view.__name__}/", view, name=view.__name__) for view in (save, taken, upload, download, export)),
    *(
        path(f"{_PANEL}/{action}/", arrange, {"action": action}, name=action)
        for action in ("new_file", "new_folder", "rename", "remove")
    ),
]
