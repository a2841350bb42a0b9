"""Reading a workspace's files from its disks. It runs no guest, so it needs no quota or budget.

A reader on the workspace's host answers in the agent's place, from copies of the disks.
"""

import asyncio
import posixpath
import time
from collections.abc import AsyncGenerator
from uuid import UUID

from django.http import StreamingHttpResponse
from pydantic import Field

from accounts import audit
from accounts.callers import Caller
from billing import budgets
from common import streams
from common.api import Input
from common.celery import wake
from common.connection_limit import ConnectionLimit
from common.db import db
from common.errors import Conflict, Unavailable
from machines.errors import GuestUnreachable
from machines.pressure.report import Disk
from machines.relay.client import Agent
from workspaces import access
from workspaces.agent import calls, guests, idempotency
from workspaces.agent.guests import Guest
from workspaces.agent.replies import only_bytes
from workspaces.hosts import placement
from workspaces.lifecycle import waiting
from workspaces.lifecycle.states import ASLEEP, OFF, State
from workspaces.models import Host, Workspace

START_READER = "workspaces.tasks.start_reader"
MAX_PER_TEAM = 2
_AT_REST = ASLEEP | OFF | {State.ARCHIVED}
_START_TIMEOUT_S = 120
_ASK_EVERY_S = 2

_exports = ConnectionLimit(MAX_PER_TEAM, "A team exports {} archives at a time. Wait for one to end.", retry_after_s=10)


class ExportIn(Input):
    path: str = Field("/", pattern="^/", max_length=4096, description="Absolute. Volumes below it come too")


class Files(Guest):
    """A guest that is only asked to describe, list, read and pack.

    Its disks are read instead if it is frozen, or cannot be woken for a spent budget or a full store.
    """

    _reader_id = ""

    @property
    def agent(self) -> Agent:
        return guests.agent_of(self.workspace, self._reader_id)

    async def wake(self) -> None:
        self._reader_id = ""
        if self.workspace.is_frozen:
            return await self._await_reader()
        if self.workspace.state != State.RUNNING and await _cannot_wake(self.workspace):
            self.workspace = await waiting.settled(self.workspace)
            if self.workspace.state in _AT_REST:
                return await self._await_reader()
        return await super().wake()

    async def _await_reader(self) -> None:
        self._reader_id = await db(_choose_reader, self.workspace)
        began = ask_at = time.monotonic()
        while (now := time.monotonic()) < began + _START_TIMEOUT_S:
            try:
                await self.agent.call("ping")
                return
            except GuestUnreachable:
                if now >= ask_at:
                    ask_at = now + _ASK_EVERY_S
                    await db(wake, START_READER, self.workspace.id, self._reader_id, host=self.workspace.host.name)
                await asyncio.sleep(0.05)
        raise Unavailable("The workspace's disks are not ready to be read yet. Try again.", retry_after_s=10)


class _Export(Files):
    async def wake(self) -> None:
        if self.workspace.state not in _AT_REST and not self.workspace.is_frozen:
            message = f"The workspace is {self.workspace.state}. Download its files from it directly, or stop it first."
            raise Conflict(message, code="illegal_state")
        await self._await_reader()


async def is_out_of_budget(workspace: Workspace) -> bool:
    return await db(budgets.exhausted, workspace.team_id, workspace.key_id) is not None


async def _cannot_wake(workspace: Workspace) -> bool:
    is_full = Host.objects.filter(pk=workspace.host_id, disk_state=Disk.FULL).exists
    return await is_out_of_budget(workspace) or await db(is_full)


async def reach(caller: Caller, reference: UUID | str) -> Guest:
    """Do as `guests.reach` does, for reading files, which a spent budget must not prevent."""
    return await guests.reach(caller, reference, kind=Files)


async def export(caller: Caller, reference: UUID | str, wanted: ExportIn) -> StreamingHttpResponse:
    """Stream one file or folder of a workspace as a .tar.gz. A refusal is raised before the first byte."""

    async def chunks() -> AsyncGenerator[bytes, None]:
        with _exports.slot(workspace.team_id):
            await (guest := _Export(caller, workspace)).wake()
            await db(audit.record, caller, "workspace.export", workspace.name, id=workspace.id, path=path)
            async with calls.open_with_retry(guest, "files.export", {"path": path, "name": name}) as (stream, _):
                async for chunk in only_bytes(stream):
                    yield chunk
                await stream.result()

    workspace = await db(access.workspace, caller, reference, "use")
    path = posixpath.normpath("/" + wanted.path.lstrip("/"))
    name = posixpath.basename(path) or workspace.hostname
    return streams.attachment(await streams.started(chunks()), f"{name}.tar.gz")


def _choose_reader(workspace: Workspace) -> str:
    """Return the id of the reader for the disks as they are now, and set `workspace.host` to where it runs."""
    volumes = list(workspace.attachments.values_list("path", "volume", "volume__state"))
    if workspace.state == State.ARCHIVED and not volumes:  # any host can fetch it
        workspace.host = placement.best(placement.Need(), near=workspace.host_id, or_closed=True)
    placement.require_reachable(workspace.host)
    holds = workspace.events.filter(kind="held").count() if workspace.hold else 0  # it writes between two of them
    return f"reader-{idempotency.digest(repr((workspace.id, workspace.run, workspace.revision, volumes, holds)))}"
