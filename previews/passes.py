"""Who may open a preview. A pass never does more than the user who made it may do today."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.core import signing
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts import audit, callers, sockets
from accounts.callers import Caller
from accounts.models import Membership
from billing import quota
from common import notices
from common.errors import Conflict, Unauthenticated
from common.lookup import found
from previews.models import Pass
from previews.origins import Address
from previews.schemas import PreviewIn
from workspaces import access
from workspaces.models import Workspace

TOKEN_PARAMETER = "roost_token"
MAX_LINKS = 1000
TICKET_S = 60
"""How long the address that takes a signed-in member from the dashboard to a preview is good for."""


@dataclass(frozen=True)
class Admission:
    caller: Caller
    workspace: Workspace
    by: Pass | None = None


def share(caller: Caller, workspace: Workspace, wanted: PreviewIn) -> Pass:
    caller.require("use", workspace.id)
    expires_at = timezone.now() + timedelta(seconds=wanted.expires_in_s)
    if caller.key and caller.key.expires_at:
        expires_at = min(expires_at, caller.key.expires_at)
    with transaction.atomic():
        quota.lock(workspace.team_id)
        if links(workspace).count() >= MAX_LINKS:
            raise Conflict(f"A workspace can have at most {MAX_LINKS} links. Revoke one.", code="too_many_links")
        link = workspace.preview_passes.create(
            port=wanted.port, user=caller.user, key=caller.key, expires_at=expires_at
        )
        audit.record(caller, "preview.share", workspace.name, id=link.id, port=link.port)
    return link


def links(workspace: Workspace) -> QuerySet[Pass]:
    return workspace.preview_passes.filter(session_key="", expires_at__gt=timezone.now()).select_related("user")


@transaction.atomic
def revoke(caller: Caller, workspace: Workspace, link_id: UUID) -> None:
    caller.require("use", workspace.id)
    link = found(links(workspace), "link", pk=link_id)
    audit.record(caller, "preview.revoke", workspace.name, id=link.id, port=link.port)
    notices.publish(link.topic)
    link.delete()


def ticket(caller: Caller, workspace: Workspace, port: int) -> str:
    """Issue a token that lets a signed-in member's browser take its sign-in to the preview's origin."""
    caller.require("use", workspace.id)
    visit: dict[str, Any] = {"port": port, "user": caller.user, "session_key": caller.session_key}
    expires_at = timezone.now() + timedelta(seconds=settings.SESSION_COOKIE_AGE)
    with transaction.atomic():
        quota.lock(workspace.team_id)
        row, _ = workspace.preview_passes.update_or_create(defaults={"expires_at": expires_at}, **visit)
    return signing.TimestampSigner(salt="previews.ticket").sign(row.id.hex)


def token_of(row: Pass) -> str:
    return signing.Signer(salt="previews.pass").sign(row.id.hex)


def url_of(link: Pass) -> str:
    return f"{Address(link.workspace_id, link.port).origin}/?{TOKEN_PARAMETER}={token_of(link)}"


def admit_key(api_key: str, address: Address) -> Admission:
    caller = callers.from_token(api_key)
    return Admission(caller, access.workspace(caller, address.workspace_id, "use"))


def admit_token(token: str, address: Address) -> Admission:
    rows = Pass.objects.filter(workspace=address.workspace_id, port=address.port, expires_at__gt=timezone.now())
    row = rows.select_related("user", "key", "workspace__team").filter(pk=_pass_id(token)).first()
    if not (row and (caller := _holder(row)) and "use" in caller.scopes and caller.team == row.workspace.team):
        raise _ended()
    return Admission(caller, access.workspace(caller, address.workspace_id, "use"), row)


def require_valid(row: Pass) -> None:
    if not Pass.objects.filter(pk=row.pk, expires_at__gt=timezone.now()).exists():
        raise _ended()


def forget_expired() -> None:
    Pass.objects.filter(expires_at__lte=timezone.now()).delete()


def _holder(row: Pass) -> Caller | None:
    team = row.workspace.team
    if row.session_key:
        return sockets.from_cookie(row.session_key, team.id)
    role = Membership.objects.filter(team=team, user=row.user).values_list("role", flat=True).first()
    if role is None or not row.user.is_active or (row.key and callers.why_key_ended(row.key)):
        return None
    return Caller(row.user, team, role, row.key)


def _pass_id(token: str) -> UUID:
    try:
        if token.count(":") == 1:
            return UUID(signing.Signer(salt="previews.pass").unsign(token))
        return UUID(signing.TimestampSigner(salt="previews.ticket").unsign(token, max_age=TICKET_S))
    except signing.BadSignature:
        raise _ended() from None


def _ended() -> Unauthenticated:
    message = "This link has expired, was revoked, or is not for this address. Ask for a new one."
    return Unauthenticated(message, code="invalid_link")
