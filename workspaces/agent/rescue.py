"""Exporting the files of a stopped or failed workspace. It boots nothing, so it needs no quota or budget."""

import asyncio
import posixpath
import time
import uuid
from collections.abc import AsyncGenerator
from pathlib import PurePosixPath

from django.http import StreamingHttpResponse
from pydantic import Field

from accounts import audit
from accounts.callers import Caller
from common import streams
from common.api import Input
from common.celery import wake
from common.connection_limit import ConnectionLimit
from common.db import db
from common.errors import Conflict, Unavailable
from machines.errors import GuestUnreachable
from machines.relay.client import Agent
from workspaces import access
from workspaces.agent import guests
from workspaces.agent.replies import only_bytes
from workspaces.lifecycle.states import OFF
from workspaces.models import Workspace

SERVE = "workspaces.tasks.serve_export"
MAX_PER_TEAM = 2
_START_TIMEOUT_S = 60

_exports = ConnectionLimit(MAX_PER_TEAM, "A team exports {} archives at a time. Wait for one to end.", retry_after_s=10)


class ExportIn(Input):
    path: str = Field("/", pattern="^/", max_length=4096, description="Absolute. A volume comes only by its own path")


async def export(caller: Caller, reference: uuid.UUID | str, wanted: ExportIn) -> StreamingHttpResponse:
    """Stream one file or folder of a workspace as a .tar.gz. A refusal is raised before the first byte."""
    workspace = await db(access.workspace, caller, reference, "use")
    if workspace.state not in OFF:
        message = f"The workspace is {workspace.state}. Download its files from it directly, or stop it first."
        raise Conflict(message, code="illegal_state")
    path = posixpath.normpath("/" + wanted.path.lstrip("/"))
    name = posixpath.basename(path) or workspace.hostname
    return streams.attachment(await streams.started(_chunks(caller, workspace, path, name)), f"{name}.tar.gz")


async def _chunks(caller: Caller, workspace: Workspace, path: str, name: str) -> AsyncGenerator[bytes, None]:
    with _exports.slot(workspace.team_id):
        reader_id = f"export-{uuid.uuid4()}"
        path_on_disk = await db(_ask_for_reader, caller, workspace, reader_id, path)
        reader = guests.agent_of(workspace, reader_id)
        await _await_answer(reader)
        with guests.translated():
            async with reader.open("files.pack", {"path": path_on_disk, "name": name}) as stream:
                async for chunk in only_bytes(stream):
                    yield chunk
                await stream.result()


def _ask_for_reader(caller: Caller, workspace: Workspace, reader_id: str, path: str) -> str:
    """Ask the host to serve the disk that holds `path`, and return the path within that disk."""
    holding = [each for each in workspace.attachments.all() if PurePosixPath(path).is_relative_to(each.path)]
    mount = max(holding, key=lambda each: len(each.path), default=None)
    audit.record(caller, "workspace.export", workspace.name, id=workspace.id, path=path)
    wake(SERVE, workspace.id, reader_id, mount.volume_id if mount else "", host=workspace.host.name)
    return path.removeprefix(mount.path) or "/" if mount else path


async def _await_answer(reader: Agent) -> None:
    deadline = time.monotonic() + _START_TIMEOUT_S
    while True:
        try:
            await reader.call("ping")
            return
        except GuestUnreachable:
            if time.monotonic() > deadline:
                raise Unavailable("The workspace's host did not hand over its disk.", retry_after_s=10) from None
            await asyncio.sleep(0.1)
