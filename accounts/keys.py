"""API keys. No caller can make a key that does more, or lasts longer, than the caller's own credential."""

from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import Signal
from django.utils import timezone

from accounts import audit, teams, tokens
from accounts.callers import Caller
from accounts.models import ApiKey
from accounts.scopes import SCOPES, TOOLS, Scope, Tool
from common.errors import Conflict, Forbidden, Invalid, NotFound

PREFIX = "roost_"
MAX_KEYS_PER_MEMBER = 1000
WORKSPACE_SCOPES: frozenset[Scope] = frozenset({"read", "use", "write"})

limiting_to_workspace = Signal()
"""Sent with `caller` and `workspace_id`. The app that knows workspaces raises NotFound for one outside the team."""


@transaction.atomic
def create(
    caller: Caller,
    name: str,
    *,
    scopes: Collection[Scope] | None = None,
    expires_at: datetime | None = None,
    workspace_id: UUID | None = None,
    tools: Collection[Tool] = (),
) -> tuple[ApiKey, str]:
    """Create a key, and return it with its token, which is not stored.

    By default the key may read, use and write, as far as the caller may.
    """
    # A key without "manage" could otherwise leave its budget behind by making another.
    caller.require("manage" if caller.key else "read")
    wanted: set[Scope] = {"read", *(WORKSPACE_SCOPES & caller.scopes if scopes is None else scopes)}
    if beyond := wanted - caller.scopes:
        raise Forbidden(f"A new key cannot have scopes that you lack: {', '.join(sorted(beyond))}.")
    if workspace_id:
        if not wanted <= WORKSPACE_SCOPES:
            raise Invalid("A key for one workspace can have only the scopes read, use and write.")
        limiting_to_workspace.send(ApiKey, caller=caller, workspace_id=workspace_id)
    teams.lock(caller.team)
    if caller.team.keys.filter(user=caller.user, revoked_at=None).count() >= MAX_KEYS_PER_MEMBER:
        raise Conflict(f"You have {MAX_KEYS_PER_MEMBER} keys in this team. Revoke some.", code="too_many_keys")
    token = PREFIX + tokens.generate()
    key = ApiKey.objects.create(
        team=caller.team,
        user=caller.user,
        name=name,
        prefix=token[:12],
        digest=tokens.digest(token),
        scopes=[scope for scope in SCOPES if scope in wanted],
        workspace_id=workspace_id,
        tools=[tool for tool in TOOLS if tool in tools],
        expires_at=_expiry(caller, expires_at),
    )
    audit.record(
        caller,
        "key.create",
        str(key),
        scopes=key.scopes,
        workspace=workspace_id,
        tools=key.tools,
        expires_at=key.expires_at,
    )
    return key, token


def _expiry(caller: Caller, wanted: datetime | None) -> datetime | None:
    latest = caller.key.expires_at if caller.key else None
    if wanted and wanted <= timezone.now():
        raise Invalid("expires_at: give a time in the future.")
    if wanted and latest and wanted > latest:
        raise Forbidden(f"A new key cannot outlast the key that makes it, which expires at {latest.isoformat()}.")
    return wanted or latest


def visible(caller: Caller) -> QuerySet[ApiKey]:
    """Return the keys that the caller may see.

    Those who manage a team see all its keys, other people their own, and other keys only themselves.
    """
    keys = caller.team.keys.filter(revoked_at=None).select_related("user")
    if "manage" in caller.scopes:
        return keys
    return keys.filter(pk=caller.key.pk) if caller.key else keys.filter(user=caller.user)


@transaction.atomic
def revoke(caller: Caller, key_id: UUID) -> None:
    key = visible(caller).filter(pk=key_id).first()
    if key is None:
        raise NotFound("There is no such key.")
    key.revoked_at = timezone.now()
    key.save(update_fields=["revoked_at"])
    audit.record(caller, "key.revoke", str(key))
