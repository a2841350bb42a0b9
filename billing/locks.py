"""Locks that last until the transaction ends. The order is: a team, then its workspaces or the invoice numbers."""

from uuid import UUID

from django.db import connection, transaction


def lock(team_id: UUID) -> None:
    """Wait for everyone else who is changing this team's use, limits or bills."""
    lock_named(f"team {team_id}")


def lock_named(name: str) -> None:
    # Advisory, because a lock on the team's row would also hold up every insert that refers to the team.
    if not connection.in_atomic_block:
        raise transaction.TransactionManagementError("A lock taken outside a transaction would end at once.")
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])
