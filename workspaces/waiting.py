"""Waiting for the worker. Notices wake the waiter; the slow look in between only covers a lost connection."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from django.db import OperationalError

from common import notices
from common.db import db
from common.errors import NotFound, Unavailable
from workspaces.models import Volume, Workspace
from workspaces.models.owned import Owned
from workspaces.states import GONE, State

R = TypeVar("R", bound=Owned)

TIMEOUT_S = 600
_LOOK_EVERY_S = 2


async def until(row: R, done: Callable[[R], bool], timeout_s: float = TIMEOUT_S) -> R:
    """The row as it is when `done` first holds, which may be the one given."""
    if done(row):
        return row
    rows = type(row)._default_manager.select_related("host")
    try:
        async with asyncio.timeout(timeout_s), notices.subscribe(row.topic) as subscription:
            while True:
                try:
                    if done(row := await db(rows.get, pk=row.pk)):
                        return row
                except OperationalError:
                    pass  # the work goes on when the database is back
                await subscription.wait(_LOOK_EVERY_S)
    except TimeoutError:
        message = f"The {row.kind} has not settled within {timeout_s:g} s. The work goes on: look again later."
        raise Unavailable(message, code="still_working", id=str(row.id), retry_after_s=5) from None


async def settled(workspace: Workspace) -> Workspace:
    return await until(workspace, lambda row: not row.pending)


async def carried_out(asked: Workspace) -> Workspace:
    """Like `settled`, for a row that a request has just returned. Raises if what it asked for has failed."""
    workspace = await settled(asked)
    if workspace.state in GONE and asked.wanted != State.DELETED:
        raise NotFound("The workspace was deleted meanwhile.")
    if workspace.state == State.FAILED and asked.wanted != State.FAILED:
        raise Unavailable(workspace.reason, code="workspace_failed", id=str(workspace.id))
    if asked.wanted == State.SUSPENDED and workspace.state == State.RUNNING and workspace.reason:
        raise Unavailable(workspace.reason, code="suspend_failed", id=str(workspace.id))
    return workspace


async def volume_settled(asked: Volume) -> Volume:
    volume = await until(asked, lambda row: not row.pending)
    if asked.pending and volume.reason:
        raise Unavailable(volume.reason, code="volume_failed", id=str(volume.id))
    return volume
