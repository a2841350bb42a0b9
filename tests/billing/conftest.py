"""A small cast, in the test process's own database."""

import pytest
from django.test import Client

from accounts import keys, teams
from accounts.callers import Caller
from accounts.models import User
from billing import defaults


@pytest.fixture
def installed(db):
    defaults.install()  # a test with real transactions empties every table when it ends


@pytest.fixture
def owner(installed):
    return Caller(*teams.create_user_with_team("owner@example.com", None, "Acme"), "owner")


@pytest.fixture
def member(owner):
    user = User.objects.create_user("member@example.com")
    owner.team.memberships.create(user=user, role="member")
    return Caller(user, owner.team, "member")


@pytest.fixture
def admin(installed):
    user, team = teams.create_user_with_team("admin@example.com", None, "Operators")
    user.is_staff = True
    user.save()
    return Caller(user, team, "owner")


@pytest.fixture
def browsing():
    def browsing(caller):
        client = Client()
        client.force_login(caller.user)
        return client

    return browsing


@pytest.fixture
def rest(transactional_db):
    """Real transactions, because the API checks keys in another thread."""

    def rest(caller):
        _, token = keys.create(caller, "test", scopes=caller.scopes)
        client = Client(headers={"Authorization": f"Bearer {token}"})
        return lambda method, path, **body: getattr(client, method)(
            f"/api/v1{path}", body or None, content_type="application/json"
        )

    return rest
