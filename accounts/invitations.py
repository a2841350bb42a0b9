"""Invitations: the only way for a new person to get an account."""

import logging
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.mail import send_mail
from django.core.validators import validate_email
from django.db import transaction
from django.db.models import QuerySet
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone

from accounts import audit, teams, tokens
from accounts.callers import Caller
from accounts.models import AuditEntry, Invitation, Membership, User
from common.errors import Conflict, Forbidden, Invalid, NotFound, RateLimited

log = logging.getLogger(__name__)

LIFETIME = timedelta(days=7)
MAX_PER_TEAM_PER_HOUR = 100


def pending() -> QuerySet[Invitation]:
    return Invitation.objects.filter(expires_at__gt=timezone.now()).select_related("team", "invited_by")


def visible(caller: Caller) -> QuerySet[Invitation]:
    caller.require("manage")
    return pending().filter(team=caller.team)


@transaction.atomic
def create(caller: Caller, email: str, role: str) -> tuple[Invitation, str]:
    """Create an invitation, replacing any earlier one to the address. Return it with its link, which is not stored."""
    teams.require_may_grant(caller, role)
    email = email.strip().lower()
    try:
        validate_email(email)
    except ValidationError:
        raise Invalid("email: give an address such as colleague@example.com.") from None
    teams.lock(caller.team)
    if caller.team.memberships.filter(user__email=email).exists():
        raise Conflict(f"{email} is already in this team.", code="already_member")
    now = timezone.now()
    recent = AuditEntry.objects.filter(
        team=caller.team, action="invitation.create", created_at__gt=now - timedelta(hours=1)
    )
    if recent.count() >= MAX_PER_TEAM_PER_HOUR:
        raise RateLimited(f"A team can send {MAX_PER_TEAM_PER_HOUR} invitations an hour.", retry_after_s=3600)
    token = tokens.generate()
    caller.team.invitations.filter(email=email).delete()
    invitation = caller.team.invitations.create(
        email=email, role=role, invited_by=caller.user, digest=tokens.digest(token), expires_at=now + LIFETIME
    )
    audit.record(caller, "invitation.create", email, role=role)
    return invitation, settings.ROOST_URL + reverse("accounts:join", args=[token])


def send(invitation: Invitation, url: str) -> bool:
    """Email the invitation, and return whether that worked. If not, the inviter passes the link on."""
    if not settings.ROOST_SENDS_EMAIL:
        return False
    body = render_to_string("accounts/invitation_email.txt", {"invitation": invitation, "url": url})
    try:
        send_mail("[Roost] You are invited to a team", body, None, [invitation.email])
    except OSError as error:
        log.warning("Could not email the invitation to %s: %s", invitation.email, error)
        return False
    return True


@transaction.atomic
def withdraw(caller: Caller, invitation_id: UUID) -> None:
    invitation = visible(caller).filter(pk=invitation_id).first()
    if invitation is None:
        raise NotFound("There is no such invitation.")
    audit.record(caller, "invitation.withdraw", invitation.email)
    invitation.delete()


def find(token: str) -> Invitation:
    invitation = pending().filter(digest=tokens.digest(token)).first()
    if invitation is None:
        raise NotFound("This invitation has been used, withdrawn or has expired. Ask for a new one.")
    return invitation


@transaction.atomic
def accept(invitation: Invitation, user: User) -> None:
    if user.email != invitation.email:
        raise Forbidden(f"This invitation is for {invitation.email}, and you are signed in as {user.email}.")
    deleted, _ = Invitation.objects.filter(pk=invitation.pk).delete()
    if not deleted:
        raise NotFound("This invitation has just been used or withdrawn.")
    Membership.objects.get_or_create(team=invitation.team, user=user, defaults={"role": invitation.role})
    audit.record(user, "invitation.accept", user.email, team=invitation.team, role=invitation.role)


@transaction.atomic
def accept_as_new_user(invitation: Invitation, password: str) -> User:
    user, created = User.objects.get_or_create(email=invitation.email)
    if not created:
        raise Conflict(f"{user.email} already has an account. Sign in to accept.")
    user.set_password(password)
    user.save()
    accept(invitation, user)
    return user
