from datetime import timedelta
from uuid import uuid4

import pytest
from django.utils import timezone

from accounts import callers, keys, teams
from accounts.models import ApiKey, AuditEntry
from common.errors import Conflict, Forbidden, Invalid, NotFound, Unauthenticated


def acting_with_key(caller, **options):
    return callers.from_token(keys.create(caller, "test", **options)[1])


def test_a_token_is_shown_once_and_stored_nowhere(owner, signed_in):
    client = signed_in(owner)
    page = client.post("/keys/", {"name": "ci", "days": 7, "scopes": ["use"]})
    token = page.context["token"]

    assert token in page.text
    assert "no-store" in page["Cache-Control"]
    assert callers.from_token(token).scopes == {"read", "use"}
    assert token not in client.get("/keys/").text
    assert token not in str([*ApiKey.objects.values(), *AuditEntry.objects.values()])


def test_unknown_revoked_and_expired_keys_are_told_apart(owner):
    (revoked, revoked_token), (expired, expired_token) = keys.create(owner, "a"), keys.create(owner, "b")
    keys.revoke(owner, revoked.id)
    ApiKey.objects.filter(pk=expired.pk).update(expires_at=timezone.now())

    for token, reason in [("roost_\0\ud800", "not known"), (revoked_token, "revoked"), (expired_token, "expired")]:
        with pytest.raises(Unauthenticated, match=reason):
            callers.from_token(token)


def test_a_key_loses_what_its_user_loses(owner, add):
    member = add("member")
    _, token = keys.create(member, "agent")
    teams.set_role(owner, member.user.id, "viewer")
    assert callers.from_token(token).scopes == {"read"}


def test_a_key_stays_dead_when_its_user_rejoins(owner, add):
    member = add("member")
    _, token = keys.create(member, "agent")
    teams.remove(owner, member.user.id)
    owner.team.memberships.create(user=member.user)
    with pytest.raises(Unauthenticated, match="revoked"):
        callers.from_token(token)


def test_a_key_makes_no_key_that_does_more_or_lasts_longer(owner):
    tomorrow = timezone.now() + timedelta(days=1)
    parent = acting_with_key(owner, scopes=["manage"], expires_at=tomorrow)

    assert keys.create(parent, "child")[0].expires_at == tomorrow
    with pytest.raises(Forbidden, match="scopes that you lack: write"):
        keys.create(parent, "child", scopes=["write"])
    with pytest.raises(Forbidden, match="outlast"):
        keys.create(parent, "child", expires_at=tomorrow + timedelta(seconds=1))
    with pytest.raises(Forbidden, match="cannot grant a role"):
        teams.set_role(parent, owner.user.id, "viewer")
    with pytest.raises(Forbidden, match="lacks the scope 'manage'"):
        keys.create(acting_with_key(owner), "child")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"scopes": ["admin"]}, Forbidden, "lack: admin"),
        ({"expires_at": timezone.now()}, Invalid, "in the future"),
        ({"workspace_id": uuid4(), "scopes": ["manage"]}, Invalid, "only the scopes read, use and write"),
        ({"workspace_id": uuid4()}, NotFound, "workspace"),
    ],
)
def test_a_refused_key_leaves_nothing(owner, options, error, message):
    with pytest.raises(error, match=message):
        keys.create(owner, "bad", **options)
    assert not ApiKey.objects.exists()


def test_revoking_makes_room_for_another_key(owner, monkeypatch):
    monkeypatch.setattr(keys, "MAX_KEYS_PER_MEMBER", 1)
    first, _ = keys.create(owner, "first")
    with pytest.raises(Conflict, match="Revoke some"):
        keys.create(owner, "second")
    keys.revoke(owner, first.id)
    assert keys.create(owner, "second")


def test_members_revoke_only_their_own_keys_and_owners_any(owner, add, signed_in):
    member = add("member")
    (theirs, _), (owners, _) = keys.create(member, "theirs"), keys.create(owner, "owner's")

    assert signed_in(member).post(f"/keys/{owners.id}/revoke/").status_code == 404
    assert signed_in(owner).post(f"/keys/{theirs.id}/revoke/").status_code == 302
    assert list(keys.visible(owner)) == [owners]
