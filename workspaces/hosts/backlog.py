"""The limit on how much heavy work a team may have waiting. Builds have a limit of their own."""

from uuid import UUID

from django.conf import settings

from common.errors import RateLimited
from workspaces.lifecycle.states import PASSING, State
from workspaces.models import Snapshot, Workspace

RETRY_AFTER_S = 10


def require_room(team_id: UUID) -> None:
    """Refuse one more archive, snapshot or fork if the team has too many that are not done. Hold the team's lock."""
    archives = Workspace.objects.filter(team=team_id, wanted=State.ARCHIVED, state__in=PASSING)
    snapshots = Snapshot.objects.filter(team=team_id, due=True)
    if archives.count() + snapshots.count() >= settings.ROOST_TEAM_JOBS:
        message = f"Your team has {settings.ROOST_TEAM_JOBS} archives, snapshots and forks in progress. Wait for some."
        raise RateLimited(message, code="too_many_jobs", retry_after_s=RETRY_AFTER_S)
