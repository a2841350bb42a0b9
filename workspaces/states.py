"""A workspace's states, and the legal moves between them."""

from django.db import models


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


class Memory(models.TextChoices):
    """Where a suspended workspace's memory is."""

    SAVED = "saved"
    RESIDENT = "resident"
    LOST = "lost"


MOVES: dict[str, set[str]] = {
    State.STARTING: {State.RUNNING, State.FAILED, State.DELETING},
    State.RUNNING: {State.SUSPENDING, State.STOPPING, State.STARTING, State.FAILED, State.DELETING},
    State.SUSPENDING: {State.SUSPENDED, State.RUNNING, State.FAILED, State.DELETING},
    State.SUSPENDED: {State.RESUMING, State.STOPPING, State.DELETING},
    State.RESUMING: {State.RUNNING, State.FAILED, State.DELETING},
    State.STOPPING: {State.STOPPED, State.FAILED, State.DELETING},
    State.STOPPED: {State.STARTING, State.DELETING},
    State.FAILED: {State.STARTING, State.STOPPING, State.DELETING},
    State.DELETING: {State.DELETED},
    State.DELETED: set(),
}

ROUTES: dict[tuple[str, str], str] = {
    (State.RUNNING, State.SUSPENDED): State.SUSPENDING,
    (State.RUNNING, State.STOPPED): State.STOPPING,
    (State.SUSPENDED, State.RUNNING): State.RESUMING,
    (State.SUSPENDED, State.STOPPED): State.STOPPING,
    (State.STOPPED, State.RUNNING): State.STARTING,
    (State.FAILED, State.RUNNING): State.STARTING,
    (State.FAILED, State.STOPPED): State.STOPPING,
}
"""The passing state that leads from a settled state to a wanted one."""

DEADLINES_S: dict[str, int] = {
    State.STARTING: 900,
    State.SUSPENDING: 1200,
    State.RESUMING: 900,
    State.STOPPING: 300,
    State.DELETING: 300,
}
"""How long each passing state may last. A late delete is reported and tried again; the others fail."""

PASSING = frozenset(DEADLINES_S)
AWAKE = frozenset({State.STARTING, State.RUNNING, State.SUSPENDING, State.RESUMING})
OFF = frozenset({State.STOPPED, State.FAILED})
GONE = frozenset({State.DELETING, State.DELETED})
