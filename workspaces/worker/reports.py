"""How a step records what it has done."""

from collections.abc import Iterator
from contextlib import contextmanager

from workspaces.lifecycle.transitions import Change, Unchanged, changing
from workspaces.models import Workspace


@contextmanager
def reporting(workspace: Workspace) -> Iterator[Change]:
    """Yield the change in which a step records its result.

    If a delete or a deadline has moved the workspace since the step began, the result is thrown away.
    """
    with changing(workspace) as change:
        change.wakes_worker = False
        overtaken = change.workspace.run != workspace.run
        yield Change(workspace) if overtaken else change
        if overtaken:
            raise Unchanged
