"""A workspace's states, and the legal moves between them."""

from django.db import models

from machines.pressure.report import Hold


class State(models.TextChoices):
    STARTING = "starting"
    RUNNING = "running"
    SUSPENDING = "suspending"
    SUSPENDED = "suspended"
    RESUMING = "resuming"
    STOPPING = "stopping"
    STOPPED = "stopped"
    DELETING = "deleting"
    DELETED = "deleted"
    FAILED = "failed"
    ARCHIVING = "archiving"
    ARCHIVED = "archived"
    UNARCHIVING = "unarchiving"
    LOST = "lost"


class Memory(models.TextChoices):
    """Where a suspended workspace's memory is."""

    SAVED = "saved"
    RESIDENT = "resident"
    LOST = "lost"


MOVES: dict[str, set[str]] = {
    State.STARTING: {State.RUNNING, State.FAILED, State.DELETING},
    State.RUNNING: {State.SUSPENDING, State.STOPPING, State.STARTING, State.FAILED, State.DELETING},
    State.SUSPENDING: {State.SUSPENDED, State.RUNNING, State.FAILED, State.DELETING},
    State.SUSPENDED: {State.RESUMING, State.STARTING, State.STOPPING, State.ARCHIVING, State.DELETING},
    State.RESUMING: {State.RUNNING, State.FAILED, State.DELETING},
    State.STOPPING: {State.STOPPED, State.FAILED, State.DELETING},
    State.STOPPED: {State.STARTING, State.ARCHIVING, State.DELETING},
    State.FAILED: {State.STARTING, State.STOPPING, State.ARCHIVING, State.DELETING},
    # Neither of the two fails: it goes back to where the files are.
    State.ARCHIVING: {State.ARCHIVED, State.SUSPENDED, State.STOPPED, State.DELETING},
    State.ARCHIVED: {State.UNARCHIVING, State.DELETING},
    State.UNARCHIVING: {State.SUSPENDED, State.STOPPED, State.ARCHIVED, State.DELETING},
    State.DELETING: {State.DELETED},
    State.DELETED: set(),
}
ON_HOST = frozenset(MOVES) - {State.ARCHIVED, State.DELETING, State.DELETED}
"""These are lost with their host, and taken up again when it returns."""
MOVES |= {state: MOVES[state] | {State.LOST} for state in ON_HOST} | {State.LOST: {*ON_HOST, State.DELETING}}

ROUTES: dict[tuple[str, str], str] = {
    (State.RUNNING, State.SUSPENDED): State.SUSPENDING,
    (State.RUNNING, State.STOPPED): State.STOPPING,
    (State.SUSPENDED, State.RUNNING): State.RESUMING,
    (State.SUSPENDED, State.STOPPED): State.STOPPING,
    (State.STOPPED, State.RUNNING): State.STARTING,
    (State.FAILED, State.RUNNING): State.STARTING,
    (State.FAILED, State.STOPPED): State.STOPPING,
    (State.RUNNING, State.ARCHIVED): State.SUSPENDING,
    **{(state, State.ARCHIVED): State.ARCHIVING for state in (State.SUSPENDED, State.STOPPED, State.FAILED)},
    **{(State.ARCHIVED, goal): State.UNARCHIVING for goal in (State.RUNNING, State.SUSPENDED, State.STOPPED)},
}
"""The passing state that leads from a settled state to a wanted one."""

DEADLINES_S: dict[str, int] = {
    State.STARTING: 900,
    State.SUSPENDING: 1200,
    State.RESUMING: 900,
    State.STOPPING: 300,
    State.DELETING: 300,
    State.ARCHIVING: 6 * 3600,
    State.UNARCHIVING: 6 * 3600,
}
"""How long each passing state may last. A late delete is reported and tried again; the others fail."""

PASSING = frozenset(DEADLINES_S)
AWAKE = frozenset({State.STARTING, State.RUNNING, State.SUSPENDING, State.RESUMING})
ASLEEP = frozenset({State.SUSPENDED, State.STOPPED})
OFF = frozenset({State.STOPPED, State.FAILED})
GONE = frozenset({State.DELETING, State.DELETED})

_UNTIL = "It goes on by itself when there is room, and its CPU is not billed meanwhile."
HOLD_REASONS: dict[str, str] = {
    Hold.PAUSED: f"Its host is short of disk space, so it is paused. Its files can be read and deleted. {_UNTIL}",
    Hold.FROZEN: f"Its host is short of disk space, so it is frozen. To delete files, stop and start it. {_UNTIL}",
    Hold.MEMORY: f"It grew while its host was short of memory, so it is frozen. {_UNTIL}",
}
"""Why a workspace that is running is held still."""

ARCHIVE_FAILED = "The archive failed, and its files are where they were."
"""How the reason begins when a workspace has turned back on its way to or from the archive."""
