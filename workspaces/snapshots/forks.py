"""Forking: one snapshot that nobody sees, and a new workspace from it for each child."""

import asyncio

from django.db import transaction

from accounts import audit
from accounts.callers import Caller
from common.db import db
from common.errors import RoostError
from workspaces.hosts import backlog
from workspaces.lifecycle import creation, waiting
from workspaces.lifecycle.transitions import changing
from workspaces.models import Snapshot, Workspace
from workspaces.schemas import WorkspaceIn
from workspaces.snapshots import taking
from workspaces.snapshots.schemas import ForkIn

_NAME_CHARACTERS = 60


@transaction.atomic
def fork(caller: Caller, parent: Workspace, wanted: ForkIn, idempotency_key: str = "") -> list[Workspace]:
    """Record the children of a fork, and return them in the state `starting`.

    If there is no quota or room for all of them, none is made.
    """
    caller.require("write")
    digest = creation.digest_of(wanted, parent.id)
    keys = [idempotency_key and f"{idempotency_key}#{number}" for number in range(wanted.count)]
    with changing(parent, caller) as change:
        parent = change.workspace
        if idempotency_key and (
            earlier := [row for key in keys if (row := creation.made_earlier(caller, key, digest))]
        ):
            return earlier
        backlog.require_room(parent.team_id)
        hidden = Snapshot(team=caller.team, host=parent.host, workspace=parent, state=Snapshot.State.DELETING)
        hidden.name, hidden.memory = parent.name, True
        snapshot = taking.order(change, hidden)
        change.note("fork", f"{wanted.count} {'child' if wanted.count == 1 else 'children'}")
    shared = wanted.model_dump(exclude={"count", "name"}, exclude_none=True)
    shared = {"on_idle": parent.on_idle, "on_expiry": parent.expiry_action} | shared
    shared["labels"] = parent.labels | wanted.labels
    children = []
    for number, key in enumerate(keys, 1):
        name = wanted.name if wanted.count == 1 or not wanted.name else f"{wanted.name[:_NAME_CHARACTERS]}-{number}"
        child = WorkspaceIn.model_construct(name=name, **shared)
        children.append(creation.add(caller, child, key, digest, snapshot, parent))
    audit.record(caller, "workspace.fork", parent.name, id=parent.id, children=[str(child.id) for child in children])
    return children


async def running(caller: Caller, asked: list[Workspace]) -> list[Workspace]:
    """Wait for the children. If one fails, all are undone, since the caller never learns their ids."""
    children = await asyncio.gather(*map(waiting.settled, asked))
    try:
        for child in children:
            waiting.require_carried_out(asked[0], child)
    except RoostError:
        for child in asked:
            await db(creation.undo, caller, child)
        raise
    return children
