"""What the state table and the database guarantee, whatever the code above them does."""

import pytest
from django.db import IntegrityError, transaction

from accounts.models import Team
from workspaces.lifecycle import updates
from workspaces.lifecycle.states import GONE, MOVES, PASSING, ROUTES, State
from workspaces.lifecycle.transitions import Change
from workspaces.models import Attachment, Host, Volume, Workspace


def test_every_route_is_legal_and_delete_is_always_possible():
    assert set(MOVES) == set(State)
    for (start, goal), passing in ROUTES.items():
        assert passing in PASSING and passing in MOVES[start]
        onward = {ROUTES.get((state, goal)) for state in MOVES[passing]} - {None}
        assert goal in MOVES[passing].union(*(MOVES[state] for state in onward))
    assert all(State.DELETING in MOVES[state] for state in set(State) - GONE)


@pytest.mark.parametrize(
    ("first_reads", "second_reads", "allowed"),
    [(True, True, True), (True, False, False), (False, True, False), (False, False, False)],
)
def test_the_database_allows_one_writer_or_many_readers(db, first_reads, second_reads, allowed):
    owner = {"team": Team.objects.create(name="t"), "host": Host.objects.create(name="h", cpu=1, memory_mib=1)}
    volume = Volume.objects.create(name="v", size_gib=1, **owner)

    def attach(name, read_only):
        workspace = Workspace.objects.create(name=name, cpu=1, memory_mib=128, disk_gib=1, **owner)
        with transaction.atomic():
            Attachment.objects.create(workspace=workspace, volume=volume, path="/data", read_only=read_only)

    attach("first", first_reads)
    if allowed:
        attach("second", second_reads)
    else:
        with pytest.raises(IntegrityError, match="one_writer_or_many_readers"):
            attach("second", second_reads)
    assert volume.attachments.count() == 1 + allowed


def test_a_resize_holds_when_a_start_calls_off_the_stop_that_was_to_apply_it(db):
    owner = {"team": Team.objects.create(name="t"), "host": Host.objects.create(name="h", cpu=4, memory_mib=1024)}
    workspace = Workspace.objects.create(cpu=1, memory_mib=128, disk_gib=1, state=State.RESUMING, **owner)
    change = Change(workspace)
    change.want(State.STOPPED)
    updates.put_into_force(change, "take a new size", live=False, may_restart=True)
    change.want(State.RUNNING)
    change.arrive(State.RUNNING)
    assert workspace.state == State.STOPPING
    change.arrive(State.STOPPED)
    assert workspace.state == State.STARTING
