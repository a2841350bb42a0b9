"""REST for the caller, their team, its members and keys."""

from typing import Any
from uuid import UUID

from ninja import Query, Router, Status

from accounts import invitations, keys, schemas, teams
from accounts.callers import ApiRequest, Caller
from accounts.models import AuditEntry, Membership, Team
from common.api import Page, Paging, page

router = Router(tags=["accounts"])


@router.get("/me", response=schemas.Me)
async def me(request: ApiRequest) -> Caller:
    """Describe the calling key: whose it is, and what it may do."""
    return request.auth


@router.post("/teams", response={201: schemas.TeamOut})
def create_team(request: ApiRequest, body: schemas.TeamIn) -> Status[Team]:
    """Create a team, with the caller as its owner. Only for Roost admins."""
    return Status(201, teams.create(request.auth, body.name))


@router.patch("/team", response=schemas.TeamOut)
def rename_team(request: ApiRequest, body: schemas.TeamIn) -> Team:
    teams.rename(request.auth, body.name)
    return request.auth.team


@router.get("/team/members", response=Page[schemas.MemberOut])
def list_members(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    request.auth.require("read")
    return page(request.auth.team.memberships.select_related("user"), paging)


@router.patch("/team/members/{user_id}", response=schemas.MemberOut)
def change_role(request: ApiRequest, user_id: UUID, body: schemas.MemberPatch) -> Membership:
    return teams.set_role(request.auth, user_id, body.role)


@router.delete("/team/members/{user_id}", response={204: None})
def remove_member(request: ApiRequest, user_id: UUID) -> Status[None]:
    """Remove a member, revoke their keys and close their terminals. Their workspaces stay with the team."""
    teams.remove(request.auth, user_id)
    return Status(204, None)


@router.get("/team/invitations", response=Page[schemas.InvitationOut])
def list_invitations(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    return page(invitations.visible(request.auth), paging)


@router.post("/team/invitations", response={201: schemas.NewInvitation})
def invite(request: ApiRequest, body: schemas.InvitationIn) -> Status[dict[str, Any]]:
    invitation, url = invitations.create(request.auth, body.email, body.role)
    return Status(201, vars(invitation) | {"url": url, "emailed": invitations.send(invitation, url)})


@router.delete("/team/invitations/{invitation_id}", response={204: None})
def withdraw_invitation(request: ApiRequest, invitation_id: UUID) -> Status[None]:
    invitations.withdraw(request.auth, invitation_id)
    return Status(204, None)


@router.get("/team/audit", response=Page[schemas.AuditOut])
def list_audit_entries(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """List who did what in this team."""
    request.auth.require("manage")
    return page(AuditEntry.objects.filter(team=request.auth.team), paging)


@router.get("/keys", response=Page[schemas.KeyOut])
def list_keys(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """List the team's keys. Without the scope `manage`, the list holds only the calling key."""
    return page(keys.visible(request.auth), paging)


@router.post("/keys", response={201: schemas.NewKey})
def create_key(request: ApiRequest, body: schemas.KeyIn) -> Status[dict[str, Any]]:
    """Create an API key. Needs the scope `manage`. The new key cannot do more, or last longer, than the calling key."""
    key, token = keys.create(request.auth, **body.model_dump())
    return Status(201, vars(key) | {"user": key.user, "token": token})


@router.delete("/keys/{key_id}", response={204: None})
def revoke_key(request: ApiRequest, key_id: UUID) -> Status[None]:
    """Revoke a key, which closes its terminals and streams within 5 seconds. Any key may revoke itself."""
    keys.revoke(request.auth, key_id)
    return Status(204, None)
