import re

import pytest
from django.db import DatabaseError, transaction
from django.test import Client
from django.utils import timezone

from accounts import invitations, teams, users
from accounts.models import AuditEntry, Invitation, User
from common.errors import Conflict, Invalid, RateLimited
from tests.accounts import PASSWORD


def roles(team):
    return dict(team.memberships.values_list("user__email", "role"))


def test_an_emailed_invitation_makes_one_account_in_its_role(owner, signed_in, settings, mailoutbox):
    settings.ROOST_SENDS_EMAIL = True
    signed_in(owner).post("/team/", {"email": " New@Example.com ", "role": "viewer"})
    link = re.search(r"http\S+", mailoutbox[0].body)[0]
    newcomer = Client()

    assert "too short" in newcomer.post(link, {"password": "short"}).text
    assert newcomer.post(link, {"password": PASSWORD}).status_code == 302
    assert newcomer.get("/team/").status_code == 200
    assert roles(owner.team)["new@example.com"] == "viewer"
    assert Client().post(link, {"password": PASSWORD}).status_code == 404


def test_an_invitation_cannot_set_the_password_of_an_existing_account(owner):
    teams.create_user_with_team("other@example.com", PASSWORD, "Other")
    _, link = invitations.create(owner, "other@example.com", "member")

    assert "/login/" in Client().post(link, {"password": "chosen by the inviter"}).url
    assert User.objects.get(email="other@example.com").check_password(PASSWORD)


def test_an_invitation_is_for_its_address_alone(owner, add, signed_in):
    _, link = invitations.create(owner, "boss@example.com", "owner")
    assert signed_in(add("viewer")).post(link).status_code == 403
    assert roles(owner.team)["viewer@example.com"] == "viewer"


@pytest.mark.parametrize("ending", ["expired", "withdrawn", "replaced", "inviter removed"])
def test_an_invitation_ends(owner, add, ending):
    inviter = add("owner", "second@example.com")
    invitation, link = invitations.create(inviter, "new@example.com", "member")
    assert Client().get(link).status_code == 200
    {
        "expired": lambda: Invitation.objects.update(expires_at=timezone.now()),
        "withdrawn": lambda: invitations.withdraw(owner, invitation.id),
        "replaced": lambda: invitations.create(owner, "new@example.com", "viewer"),
        "inviter removed": lambda: teams.remove(owner, inviter.user.id),
    }[ending]()
    assert Client().get(link).status_code == 404


def test_bad_invitations_are_refused(owner, monkeypatch):
    monkeypatch.setattr(invitations, "MAX_PER_TEAM_PER_HOUR", 1)
    invitations.create(owner, "first@example.com", "member")
    for email, error in [("nobody", Invalid), ("OWNER@example.com", Conflict), ("second@example.com", RateLimited)]:
        with pytest.raises(error):
            invitations.create(owner, email, "member")
    assert Invitation.objects.count() == 1


@pytest.mark.parametrize("role", ["member", "viewer"])
def test_only_owners_manage_people(owner, add, signed_in, role):
    caller = add(role)
    client, before = signed_in(caller), roles(owner.team)

    assert client.post(f"/team/members/{caller.user.id}/role/", {"role": "owner"}).status_code == 403
    assert client.post(f"/team/members/{owner.user.id}/remove/").status_code == 403
    assert client.post("/team/rename/", {"name": "Mine"}).status_code == 403
    assert client.post("/team/new/", {"name": "Mine"}).status_code == 403
    client.post("/team/", {"email": "friend@example.com", "role": "owner"})
    assert not Invitation.objects.exists()
    assert roles(owner.team) == before


def test_anyone_may_leave_but_the_last_owner(owner, add, signed_in):
    viewer = add("viewer")
    client = signed_in(viewer)
    client.post(f"/team/members/{viewer.user.id}/remove/")
    assert "You are not in any team" in client.get("/team/").text

    with pytest.raises(Conflict, match="needs an owner"):
        teams.remove(owner, owner.user.id)
    with pytest.raises(Conflict, match="needs an owner"):
        teams.set_role(owner, owner.user.id, "member")


def test_the_last_admin_stays(owner):
    owner.user.is_staff = True
    owner.user.save()
    with pytest.raises(Conflict, match="needs an active admin"):
        users.change(owner, owner.user.id, is_active=False)


def test_the_switcher_goes_only_to_ones_own_teams(owner, signed_in):
    _, other = teams.create_user_with_team("other@example.com", None, "Other")
    client = signed_in(owner)
    assert client.post("/team/switch/", {"team": other.id}).status_code == 404

    membership = other.memberships.create(user=owner.user, role="viewer")
    client.post("/team/switch/", {"team": other.id})
    assert "other@example.com" in client.get("/team/").text

    membership.delete()
    assert "other@example.com" not in client.get("/team/").text


def test_the_audit_trail_names_the_actor_and_cannot_be_changed(owner, add):
    teams.set_role(owner, add("viewer").user.id, "member")
    entry = AuditEntry.objects.get(action="member.set_role")
    assert (entry.actor, entry.target, entry.details["was"]) == ("owner@example.com", "viewer@example.com", "viewer")

    for change in (lambda: AuditEntry.objects.update(actor=""), AuditEntry.objects.all().delete):
        with pytest.raises(DatabaseError), transaction.atomic():
            change()
