"""The record of who ran what. A command only adds to a list in memory, which is written in batches.

So a crash of the web process loses the last second's records, and an outage of the database loses its own.
"""

import asyncio
import logging
from contextlib import suppress
from typing import Any, TypeVar
from uuid import UUID

from django.db import DatabaseError
from django.utils import timezone

from common.db import db
from common.errors import RoostError
from workspaces.agent import guests
from workspaces.agent.commands.schemas import Command, Commands
from workspaces.agent.guests import Guest
from workspaces.agent.replies import checked
from workspaces.lifecycle.states import State
from workspaces.models import CommandRecord, Workspace
from workspaces.models.workspaces import PRESENT

log = logging.getLogger(__name__)

C = TypeVar("C", bound=Command)
Key = tuple[UUID, str]

KEPT_PER_WORKSPACE = 1000
MAX_UNWRITTEN = 20_000
BATCH_S = 1

_started: dict[Key, dict[str, Any]] = {}
_ended: dict[Key, dict[str, Any]] = {}
_writing = asyncio.Lock()
_writer: asyncio.Task[None] | None = None


def _outcome(command: Command) -> dict[str, Any]:
    duration_s = command.ended_at and (command.ended_at - command.started_at).total_seconds()
    return {"duration_s": duration_s, "exit_code": command.exit_code, "reason": command.reason or ""}


def note_started(guest: Guest, command: C) -> C:
    key, caller = (guest.workspace.id, command.id), guest.caller
    if key not in _started and len(_started) < MAX_UNWRITTEN:
        _started[key] = {
            "command": command.command,
            "session": command.session or "",
            "user": command.user,
            "actor": caller.user.email if caller else "",
            "key_id": str(caller.key.pk) if caller and caller.key else "",
            "key_name": caller.key.name if caller and caller.key else "",
            "created_at": timezone.now(),
        }
        _write_soon()
    return note_seen(guest, command)


def note_seen(guest: Guest, command: C) -> C:
    if not command.running and len(_ended) < MAX_UNWRITTEN:
        _ended[guest.workspace.id, command.id] = _outcome(command)
        _write_soon()
    return command


async def catch_up(workspace: Workspace) -> None:
    """Bring `workspace.commands` up to date before it is read.

    This asks the guest about commands whose end nobody waited for, but wakes nothing.
    """
    await _flush()
    open_ids = await db(lambda: list(workspace.commands.filter(reason="").values_list("command_id", flat=True)))
    if not open_ids or workspace.state not in (State.RUNNING, State.STOPPED, State.FAILED):
        return
    with suppress(RoostError), guests.translated():
        known = {}
        if workspace.state == State.RUNNING:
            listed = checked(Commands, await guests.agent_of(workspace).call("commands.list", timeout_s=5))
            known = {command.id: _outcome(command) for command in listed.items}
        for id in open_ids:
            _ended.setdefault((workspace.id, id), known.get(id, {"reason": "unknown"}))
        await _flush()


def _write_soon() -> None:
    global _writer
    if _writer is None or _writer.done():
        _writer = asyncio.create_task(_keep_writing())


async def _keep_writing() -> None:
    while _started or _ended:
        await asyncio.sleep(BATCH_S)
        await _flush()


async def _flush() -> None:
    global _started, _ended
    async with _writing:
        started, ended, _started, _ended = _started, _ended, {}, {}
        if started or ended:
            try:
                await db(_write, started, ended)
            except DatabaseError as error:
                log.warning("The records of %d commands were lost: %s", len(started), error)


def _write(started: dict[Key, dict[str, Any]], ended: dict[Key, dict[str, Any]]) -> None:
    present = set(Workspace.objects.filter(PRESENT, pk__in={key[0] for key in started}).values_list("pk", flat=True))
    CommandRecord.objects.bulk_create(
        [
            CommandRecord(workspace_id=key[0], command_id=key[1], **facts, **ended.get(key, {}))
            for key, facts in started.items()
            if key[0] in present
        ],
        ignore_conflicts=True,  # a retry keeps the name of whoever asked first
    )
    unfinished = CommandRecord.objects.filter(reason="", workspace__in={key[0] for key in ended})
    for record in unfinished.only("workspace", "command_id"):
        if outcome := ended.get((record.workspace_id, record.command_id)):
            CommandRecord.objects.filter(pk=record.pk).update(**outcome)
    for workspace_id in present:
        newest_first = CommandRecord.objects.filter(workspace=workspace_id).order_by("-created_at", "-id")
        CommandRecord.objects.filter(pk__in=newest_first.values("pk")[KEPT_PER_WORKSPACE:]).delete()
