from django.utils import timezone

from common.celery import app
from common.sweeps import guarded
from gateways.e2b import mounts, sandboxes
from gateways.e2b.models import Grant, Sandbox
from workspaces.lifecycle.states import ASLEEP, GONE, State
from workspaces.lifecycle.transitions import Unchanged, changing
from workspaces.models import Workspace


@app.task
def clear_up() -> None:
    """Delete sandboxes that have been paused for longer than their retention, and volumes' idle helper workspaces."""
    paused = Sandbox.objects.filter(retention_s__isnull=False, workspace__state__in=[*ASLEEP, State.ARCHIVED])
    for sandbox in paused.select_related("workspace"):
        if (until := sandboxes.retained_until(sandbox)) and until <= timezone.now():
            _delete(sandbox.workspace, f"It was to be kept for {sandbox.retention_s} s once paused.")
    for helper in Workspace.objects.filter(labels__has_key=mounts.LABEL, state=State.SUSPENDED):
        _delete(helper, "The volume that it was made for is no longer in use.")
    Grant.objects.filter(sandbox__workspace__state__in=GONE).delete()


def _delete(workspace: Workspace, reason: str) -> None:
    with guarded(workspace), changing(workspace) as change:
        if change.workspace.run != workspace.run:
            raise Unchanged
        change.want(State.DELETED, reason)
