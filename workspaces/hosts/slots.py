"""Slots: the number that a guest has on its host, which no other guest there shares."""

import random
from typing import Any

from django.db.models import QuerySet

from billing.locks import lock_named
from common.errors import Unavailable
from common.prepared import Prepared
from workspaces.models import Host, Spare, Workspace

SLOTS = 30_000


def _slots(**where: object) -> QuerySet[Any, tuple[int | None]]:
    """Query the slots of workspaces and spares. It is one query, since a spare may turn into a workspace meanwhile."""
    return (
        Workspace.objects.filter(**where).values_list("slot").union(Spare.objects.filter(**where).values_list("slot"))
    )


_slot_taken = Prepared(lambda host_id, slot: _slots(host=host_id, slot=slot))


def free_slot(host: Host) -> int:
    """Pick a slot that nothing on the host has.

    Holds the host's lock until the transaction ends. Take it after the team's.
    """
    lock_named(f"host {host.id}")
    for slot in random.sample(range(1, SLOTS + 1), 8):
        if not _slot_taken.first(host.pk, slot):
            return slot
    if free := set(range(1, SLOTS + 1)).difference(slot for (slot,) in _slots(host=host)):
        return free.pop()
    raise Unavailable(f"The host already holds {SLOTS} workspaces.", code="host_full", retry_after_s=60)
