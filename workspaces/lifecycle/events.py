"""Following a team's events as they happen."""

from collections.abc import AsyncGenerator

from django.db.models import Max, QuerySet

from accounts import revocation
from accounts.callers import Caller
from common import notices
from common.db import db
from workspaces.lifecycle.transitions import team_topic
from workspaces.models import Event

QUIET_S = 15
_BATCH = 500


def visible(caller: Caller) -> QuerySet[Event]:
    caller.require("read", caller.workspace_id)
    rows = Event.objects.filter(team=caller.team).select_related("workspace")
    return rows.filter(workspace_id=caller.workspace_id) if caller.workspace_id else rows


async def follow(caller: Caller, rows: QuerySet[Event], after: int | None) -> AsyncGenerator[list[Event], None]:
    """Yield batches of the events after that id, or from now on. An empty batch comes first, and in quiet times."""
    async with revocation.watching(caller), notices.subscribe(team_topic(caller.team.id)) as subscription:
        if after is None:
            after = (await db(Event.objects.filter(team=caller.team).aggregate, last=Max("id", default=0)))["last"]
        yield []
        while True:
            if batch := await db(list, rows.filter(id__gt=after).order_by("id")[:_BATCH]):
                after = batch[-1].id
                yield batch
            if len(batch) < _BATCH and not await subscription.wait(QUIET_S):
                yield []
