"""Moving all of this host's workspaces at once."""

from concurrent.futures import ThreadPoolExecutor

from django.conf import settings
from django.db import connection
from django.db.models import QuerySet

from workspaces.lifecycle.transitions import changing
from workspaces.models import Workspace
from workspaces.models.workspaces import PENDING
from workspaces.worker import steps
from workspaces.worker.lease import leased


def move_all(rows: QuerySet[Workspace], state: str, reason: str) -> None:
    """Bring these workspaces to a state.

    The steps are taken in this process, so that it works whether or not a worker runs.
    """
    here = Workspace.objects.filter(host__name=settings.ROOST_HOST_NAME)

    def move(workspace: Workspace) -> None:
        try:
            with changing(workspace) as change:
                change.wakes_worker = False
                change.want(state, reason)
            while here.filter(PENDING, pk=workspace.pk).exists():
                steps.advance(workspace.id)
                with leased(workspace.id, wait=True):  # the worker may have been first
                    pass
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(move, rows & here))
