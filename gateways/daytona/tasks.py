from datetime import timedelta

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from common.celery import app
from common.sweeps import guarded
from gateways.daytona.models import Sandbox
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import Unchanged, changing
from workspaces.models import Workspace

ABANDONED_AFTER = timedelta(days=1)


@app.task
def run_timers() -> None:
    """Stop and delete the sandboxes whose intervals have passed.

    Auto-stop follows Roost's own idle timer, which has already suspended the workspace.
    """
    now = timezone.now()
    idle = Workspace.objects.filter(daytona__stops_when_idle=True, state=State.SUSPENDED, only_if_idle=True)
    _move_to(idle, State.STOPPED, "Its auto-stop interval has passed.")
    stopped = Workspace.objects.filter(
        Q(state=State.STOPPED) | Q(state=State.ARCHIVED, memory=""),  # with memory, it was only paused
        daytona__auto_delete_minutes__gte=0,
        moved_at__lte=now - F("daytona__auto_delete_minutes") * timedelta(minutes=1),
    )
    _move_to(stopped, State.DELETED, "Its auto-delete interval has passed.")
    abandoned = Q(workspace=None, created_at__lt=now - ABANDONED_AFTER)
    Sandbox.objects.filter(abandoned | Q(workspace__state=State.DELETED)).delete()


def _move_to(workspaces: QuerySet[Workspace], state: State, reason: str) -> None:
    for workspace in workspaces:
        with guarded(workspace), changing(workspace) as change:
            if change.workspace.run != workspace.run:
                raise Unchanged
            change.want(state, reason)
