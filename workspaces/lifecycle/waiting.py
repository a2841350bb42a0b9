"""Waiting for the worker. Notices wake the waiter; the slow look in between only covers a lost connection."""

import asyncio
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from django.db import OperationalError

from common import notices
from common.db import db
from common.errors import NotFound, Unavailable
from common.prepared import Prepared
from workspaces.hosts import placement
from workspaces.lifecycle.states import ARCHIVE_FAILED, GONE, State
from workspaces.models import Volume, Workspace
from workspaces.models.owned import Owned

R = TypeVar("R", bound=Owned)

TIMEOUT_S = 600
_LOOK_EVERY_S = 2


@cache
def _by_id(kind: type[Owned]) -> Prepared[Any]:
    return Prepared(lambda row_id: kind._default_manager.select_related("host").filter(pk=row_id))


async def until(row: R, done: Callable[[R], bool], timeout_s: float = TIMEOUT_S) -> R:
    """Wait until `done` holds, and return the row as it then is, which may be the one given."""
    if done(row):
        return row
    try:
        async with asyncio.timeout(timeout_s), notices.subscribe(row.topic) as subscription:
            while True:
                try:
                    if done(row := await db(_by_id(type(row)).get, row.pk)):
                        return row
                except OperationalError:
                    pass  # the work goes on when the database is back
                await subscription.wait(_LOOK_EVERY_S)
    except TimeoutError:
        message = f"The {row.kind} has not settled within {timeout_s:g} s. The work goes on: look again later."
        raise Unavailable(message, code="still_working", id=str(row.id), retry_after_s=5) from None


async def settled(workspace: Workspace) -> Workspace:
    return await until(workspace, _at_rest)


async def carried_out(asked: Workspace) -> Workspace:
    """Wait for a workspace that a request has just returned, and raise if what was asked for has failed."""
    return require_carried_out(asked, await settled(asked))


def require_carried_out(asked: Workspace, workspace: Workspace) -> Workspace:
    if workspace.state in GONE and asked.wanted != State.DELETED:
        raise NotFound("The workspace was deleted meanwhile.")
    if workspace.state == State.LOST:
        raise placement.lost(workspace.host)
    if workspace.reason.startswith(ARCHIVE_FAILED) and asked.pending and workspace.state != asked.wanted:
        raise Unavailable(workspace.reason, code="archive_failed", id=str(workspace.id))
    if workspace.state == State.FAILED and asked.wanted != State.FAILED:
        raise Unavailable(workspace.reason, code="workspace_failed", id=str(workspace.id))
    if asked.wanted in (State.SUSPENDED, State.ARCHIVED) and workspace.state == State.RUNNING and workspace.reason:
        raise Unavailable(workspace.reason, code="suspend_failed", id=str(workspace.id))
    return workspace


async def volume_settled(asked: Volume) -> Volume:
    volume = await until(asked, _at_rest)
    if asked.pending and volume.reason:
        raise Unavailable(volume.reason, code="volume_failed", id=str(volume.id))
    return volume


def _at_rest(row: Workspace | Volume) -> bool:
    """Whether there is nothing left to wait for.

    A delete on a lost host counts at once, and is carried out when the host returns.
    """
    return not row.pending or (row.state in GONE and row.host.lost_at is not None)
