"""Expiring links to a terminal, for people who need no account."""

from datetime import timedelta
from typing import NoReturn
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone
from pydantic import Field

from accounts import audit, revocation, teams, tokens
from accounts.callers import Caller
from common import clients, notices
from common.api import Input
from common.db import db
from common.errors import Conflict, NotFound, Unauthenticated
from common.lookup import found
from terminals import protocol, shells
from terminals.models import Share
from workspaces.agent.guests import Guest
from workspaces.lifecycle.states import GONE
from workspaces.models import Workspace

MAX_SHARES_PER_WORKSPACE = 100


class ShareIn(Input):
    terminal: protocol.Name = "main"
    writable: bool = False
    expires_in_s: int = Field(default=3600, ge=1, le=7 * 86400)


def _unexpired() -> QuerySet[Share]:
    rows = Share.objects.filter(expires_at__gt=timezone.now())
    return rows.select_related("workspace__host", "membership__user", "membership__team", "key")


def of(caller: Caller, workspace: Workspace) -> QuerySet[Share]:
    caller.require("use", workspace.id)
    return _unexpired().filter(workspace=workspace).order_by("-created_at")


async def create(caller: Caller, workspace: Workspace, wanted: ShareIn) -> tuple[Share, str]:
    """Share a terminal, opening it if need be. Return the share with its link, which is not stored."""
    caller.require("use", workspace.id)
    return await db(_store, caller, workspace, wanted, await shells.identify(Guest(caller, workspace), wanted.terminal))


@transaction.atomic
def _store(caller: Caller, workspace: Workspace, wanted: ShareIn, shell_id: str) -> tuple[Share, str]:
    teams.lock(caller.team)
    if of(caller, workspace).count() >= MAX_SHARES_PER_WORKSPACE:
        message = f"A workspace has at most {MAX_SHARES_PER_WORKSPACE} share links. Revoke some."
        raise Conflict(message, code="too_many_shares")
    now, token = timezone.now(), tokens.generate()
    workspace.terminal_shares.filter(expires_at__lte=now).delete()
    share = workspace.terminal_shares.create(
        terminal=wanted.terminal,
        shell_id=shell_id,
        writable=wanted.writable,
        membership=found(caller.team.memberships, "member", user=caller.user),
        key=caller.key,
        digest=tokens.digest(token),
        expires_at=now + timedelta(seconds=wanted.expires_in_s),
    )
    audit.record(caller, "terminal.share", str(share), writable=share.writable, expires_at=share.expires_at)
    return share, settings.ROOST_URL + reverse("terminals:shared", args=[token])


@transaction.atomic
def revoke(caller: Caller, workspace: Workspace, share_id: UUID) -> None:
    share = found(of(caller, workspace), "share link", pk=share_id)
    audit.record(caller, "terminal.unshare", str(share))
    notices.publish(share.topic)
    share.delete()


def find(token: str) -> Share:
    share = _unexpired().filter(digest=tokens.digest(token)).exclude(workspace__state__in=GONE).first()
    if share is None or not _may_still_share(share):
        raise NotFound("This link has expired or was revoked. Ask for a new one.")
    clients.identify(share.workspace.team_id, by_credential=False)
    return share


def require_its_terminal(share: Share, shell_id: str) -> None:
    """Refuse a later terminal of the same name. A link with no id stored stays with the first that it shows."""
    rows = Share.objects.filter(pk=share.pk)
    rows.filter(shell_id="").update(shell_id=shell_id)
    if not rows.filter(shell_id=shell_id).exists():
        raise NotFound("The terminal that this link was made for has ended.", code="unknown_terminal")


def _may_still_share(share: Share) -> bool:
    in_team = share.membership.team_id == share.workspace.team_id
    return in_team and "use" in share.sharer.scopes and not revocation.why_ended([share.sharer])[0]


async def raise_when_ended(share: Share) -> NoReturn:
    async with notices.subscribe(share.topic) as subscription:
        while (left_s := (share.expires_at - timezone.now()).total_seconds()) > 0:
            if not await db(Share.objects.filter(pk=share.pk).exists):
                raise Unauthenticated("This link was revoked.")
            await subscription.wait(left_s)
    raise Unauthenticated("This link has expired.")
