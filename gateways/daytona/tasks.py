from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from common.celery import app
from gateways.daytona.models import Sandbox
from workspaces.lifecycle.states import State

ABANDONED_AFTER = timedelta(days=1)


@app.task
def clear_up() -> None:
    """Forget the rows that have no workspace: those of deleted ones, and orders that nobody came back for."""
    abandoned = Q(workspace=None, created_at__lt=timezone.now() - ABANDONED_AFTER)
    Sandbox.objects.filter(abandoned | Q(workspace__state=State.DELETED)).delete()
