"""The append-only record of who did what."""

from typing import Any

from accounts.callers import Caller
from accounts.models import AuditEntry, Team, User


def record(
    caller: Caller | User | None, action: str, target: str, /, *, team: Team | None = None, **details: Any
) -> None:
    """Add an entry to the team's audit trail.

    Call this in the transaction that makes the change, and never pass a secret. With no caller, Roost itself acted.
    """
    entry = AuditEntry(team=team, action=action, target=target, details=details)
    if isinstance(caller, Caller):
        entry.team = team or caller.team
        entry.actor = caller.user.email
        entry.key_id = caller.key.id if caller.key else None
    elif caller is not None:
        entry.actor = caller.email
    entry.save()


def record_global(caller: Caller, action: str, target: str, /, **details: Any) -> None:
    """Record a change to the whole installation. The entry has no team, so the admin's own team does not see it."""
    key_id = caller.key.id if caller.key else None
    AuditEntry.objects.create(actor=caller.user.email, key_id=key_id, action=action, target=target, details=details)
