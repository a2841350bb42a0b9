"""Teams and their members. A team always keeps an owner."""

from uuid import UUID

from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone

from accounts import audit
from accounts.callers import Caller
from accounts.models import Membership, Team, User
from accounts.scopes import GRANTED, Role
from common.errors import Conflict, Forbidden, NotFound

first_team_created = Signal()
"""Sent with `team`, in the transaction that makes the first admin."""


@transaction.atomic
def create_user_with_team(email: str, password: str | None, team_name: str) -> tuple[User, Team]:
    user = User.objects.create_user(email, password)
    return user, _create_with_owner(user, team_name)


@transaction.atomic
def create(caller: Caller, name: str) -> Team:
    """Create a team that the caller owns. Only admins may, since each team has a quota of its own."""
    caller.require("admin")
    team = _create_with_owner(caller.user, name)
    audit.record(caller, "team.create", name, team=team)
    return team


def _create_with_owner(owner: User, name: str) -> Team:
    team = Team.objects.create(name=name)
    Membership.objects.create(team=team, user=owner, role=Role.OWNER)
    return team


def lock(team: Team) -> None:
    """Lock the team until the transaction ends, so that changes to its members, invitations and keys take turns."""
    Team.objects.select_for_update(no_key=True).get(pk=team.pk)


@transaction.atomic
def rename(caller: Caller, name: str) -> None:
    caller.require("manage")
    audit.record(caller, "team.rename", name, was=caller.team.name)
    caller.team.name = name
    caller.team.save(update_fields=["name"])


def require_may_grant(caller: Caller, role: str) -> None:
    """Refuse unless the caller may give someone this role.

    A person can make keys, so granting a role must not be a way around a key's scopes or expiry.
    """
    caller.require("manage")
    if beyond := GRANTED[role] - caller.scopes:
        raise Forbidden(f"To grant the role {role}, this key also needs the scopes {', '.join(sorted(beyond))}.")
    if caller.key and caller.key.expires_at:
        raise Forbidden("A key that expires cannot grant a role, which would outlast it. Use the dashboard.")


@transaction.atomic
def set_role(caller: Caller, user_id: UUID, role: str) -> Membership:
    require_may_grant(caller, role)
    membership = _locked_membership(caller.team, user_id)
    if role != Role.OWNER:
        _give_up_ownership(membership)
    audit.record(caller, "member.set_role", membership.user.email, role=role, was=membership.role)
    membership.role = role
    membership.save(update_fields=["role"])
    return membership


@transaction.atomic
def remove(caller: Caller, user_id: UUID) -> None:
    """Remove a member, and revoke their keys so that a later return does not revive them.

    Anyone signed in may leave.
    """
    if caller.key or user_id != caller.user.id:
        caller.require("manage")
    membership = _locked_membership(caller.team, user_id)
    _give_up_ownership(membership)
    caller.team.keys.filter(user_id=user_id, revoked_at=None).update(revoked_at=timezone.now())
    audit.record(caller, "member.remove", membership.user.email)
    membership.delete()


def _locked_membership(team: Team, user_id: UUID) -> Membership:
    lock(team)
    membership = team.memberships.select_related("user").filter(user_id=user_id).first()
    if membership is None:
        raise NotFound("There is no such member.")
    return membership


def _give_up_ownership(membership: Membership) -> None:
    """Refuse if this is the team's last owner, and withdraw their invitations so that they cannot return by one."""
    team = membership.team
    if membership.role == Role.OWNER and not team.memberships.filter(role=Role.OWNER).exclude(pk=membership.pk):
        raise Conflict("A team needs an owner. Make someone else an owner first.", code="last_owner")
    team.invitations.filter(invited_by=membership.user).delete()
