"""Limits that take effect with time: lifetimes, idle stops, the longest run, spent budgets and steps' deadlines."""

from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.db.models import F, Q
from django.utils import timezone

from billing import budgets, limits
from billing.models import Account
from common.sweeps import guarded
from workspaces.lifecycle import clocks, deletion
from workspaces.lifecycle.requests import GOALS
from workspaces.lifecycle.states import ARCHIVE_FAILED, ASLEEP, DEADLINES_S, OFF, Memory, State
from workspaces.lifecycle.transitions import Unchanged, changing
from workspaces.models import Workspace
from workspaces.models.workspaces import TO_BE_STOPPED

MAX_ARCHIVING = 4
"""How many workspaces go to the archive unasked at a time, so that they leave the workers free."""
ARCHIVE_RETRY = timedelta(minutes=10)


def sweep() -> None:
    for workspace in Workspace.objects.filter(expires_at__lte=timezone.now()):
        with guarded(workspace):
            expire(workspace)
    for workspace in Workspace.objects.filter(deadline__lte=timezone.now()):
        with guarded(workspace):
            _miss_deadline(workspace)
    for account in Account.objects.select_related("plan").filter(
        Q(plan__max_run_s__isnull=False) | Q(overrides__has_key="max_run_s")
    ):
        with guarded(account):
            _end_long_runs(account)
    _cap_spending()
    _stop_idlers()
    _archive_long_sleepers()


def expire(workspace: Workspace) -> None:
    with changing(workspace) as change:
        current = change.workspace
        if not current.expires_at or current.expires_at != workspace.expires_at:
            raise Unchanged
        action, interrupted = current.expiry_action, current.interrupted
        if action != "delete":
            clocks.set_lifetime(current, None)
            if current.wanted not in {*OFF, State.ARCHIVED}:
                change.want(GOALS[action], "Its lifetime is over.", asked=not interrupted)
        elif interrupted or current.delete_at:
            deletion.put_off(change, "Its lifetime ended after it was interrupted.")
        else:
            deletion.carry_out(change, current.expires_at, "Its lifetime is over.")


def _stop_idlers() -> None:
    """Stop the workspaces that are to stop when idle. They are suspended first, since only a suspend yields to work."""
    for workspace in Workspace.objects.filter(TO_BE_STOPPED):
        with guarded(workspace), changing(workspace) as change:
            if not Workspace.objects.filter(TO_BE_STOPPED, pk=workspace.pk).exists():
                raise Unchanged
            change.want(State.STOPPED, workspace.reason, asked=True)


def _miss_deadline(workspace: Workspace) -> None:
    late = f"It was still {workspace.state} after {DEADLINES_S[workspace.state]} s."
    with changing(workspace) as change:
        if change.workspace.run != workspace.run:
            raise Unchanged
        if workspace.state == State.DELETING:
            change.workspace.reason, change.workspace.deadline = f"{late} Its host keeps trying.", None
        else:
            change.fail(f"{late} {deletion.promise_to_keep(change.workspace, 'disks')}")


def _end_long_runs(account: Account) -> None:
    if max_run_s := limits.in_force(account).max_run_s:
        since = timezone.now() - timedelta(seconds=max_run_s)
        long = Workspace.objects.filter(team_id=account.pk, state=State.RUNNING, started_at__lte=since)
        _put_away(long, f"It has run for {max_run_s} s, the longest that its team's plan allows.")


def _cap_spending() -> None:
    teams, keys = budgets.capped()
    if teams or keys:
        costly = Workspace.objects.filter(Q(state=State.RUNNING) | Q(state=State.SUSPENDED, memory=Memory.RESIDENT))
        _put_away(costly.filter(Q(team__in=teams) | Q(key_id__in=keys)), "Its budget is spent.")


def _archive_long_sleepers() -> None:
    now, second = timezone.now(), timedelta(seconds=1)
    due = Q(archive_after_s__gt=0, moved_at__lte=now - F("archive_after_s") * second)
    if default_s := settings.ROOST_ARCHIVE_AFTER_S:
        due |= Q(archive_after_s=None, moved_at__lte=now - default_s * second)
    sleepers = Workspace.objects.filter(due, state__in=ASLEEP)
    sleepers = sleepers.exclude(reason__startswith=ARCHIVE_FAILED, moved_at__gt=now - ARCHIVE_RETRY)
    busy = Workspace.objects.filter(deadline__isnull=False, state=State.ARCHIVING).count()
    for workspace in sleepers[: max(0, MAX_ARCHIVING - busy)]:
        with guarded(workspace), changing(workspace) as change:
            if change.workspace.run != workspace.run:
                raise Unchanged
            change.want(State.ARCHIVED, f"Asleep for {workspace.archive_after_s or default_s} s.")


def _put_away(workspaces: Iterable[Workspace], reason: str) -> None:
    """Suspend these workspaces. Those that still hold memory afterwards, or could not be suspended, are stopped."""
    for workspace in workspaces:
        with guarded(workspace), changing(workspace) as change:
            if change.workspace.run != workspace.run:
                raise Unchanged
            kept = deletion.promise_to_keep(change.workspace)
            gently = workspace.state == State.RUNNING and not workspace.reason
            change.want(State.SUSPENDED if gently else State.STOPPED, f"{reason} {kept}")
