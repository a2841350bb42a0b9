"""How a step records what it has done."""

from collections.abc import Iterator
from contextlib import contextmanager

from workspaces.lifecycle.transitions import Change, Unchanged, changing
from workspaces.models import Workspace


@contextmanager
def reporting(workspace: Workspace) -> Iterator[Change]:
    """A step that a delete or a deadline has overtaken changes nothing."""
    with changing(workspace) as change:
        change.wakes_worker = False
        overtaken = change.workspace.run != workspace.run
        yield Change(workspace) if overtaken else change
        if overtaken:
            raise Unchanged
