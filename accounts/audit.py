"""The append-only record of who did what."""

from typing import Any

from accounts.callers import Caller
from accounts.models import AuditEntry, Team, User


def record(
    caller: Caller | User | None, action: str, target: str, /, *, team: Team | None = None, **details: Any
) -> None:
    """Call it in the transaction that makes the change. With no caller, Roost itself acted. Never pass a secret."""
    entry = AuditEntry(team=team, action=action, target=target, details=details)
    if isinstance(caller, Caller):
        entry.team = team or caller.team
        entry.actor = caller.user.email
        entry.key_id = caller.key.id if caller.key else None
    elif caller is not None:
        entry.actor = caller.email
    entry.save()


def record_global(caller: Caller, action: str, target: str, /, **details: Any) -> None:
    """For a change to the whole installation, which the team that the admin happens to be in should not see."""
    key_id = caller.key.id if caller.key else None
    AuditEntry.objects.create(actor=caller.user.email, key_id=key_id, action=action, target=target, details=details)
