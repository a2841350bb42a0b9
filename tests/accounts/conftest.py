"""A small cast, in the test process's own database."""

import pytest
from django.core.cache import cache
from django.test import Client

from accounts import teams
from accounts.callers import Caller
from accounts.models import User
from tests.accounts import PASSWORD


@pytest.fixture(autouse=True)
def _quick_sign_ins(db, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    cache.clear()  # counts of attempts


@pytest.fixture
def owner(_quick_sign_ins):
    return Caller(*teams.create_user_with_team("owner@example.com", PASSWORD, "Acme"), "owner")


@pytest.fixture
def add(owner):
    """Adds someone to the owner's team."""

    def add(role, email=None):
        user = User.objects.create_user(email or f"{role}@example.com", PASSWORD)
        owner.team.memberships.create(user=user, role=role)
        return Caller(user, owner.team, role)

    return add


@pytest.fixture
def signed_in():
    def signed_in(caller):
        client = Client()
        client.force_login(caller.user)
        return client

    return signed_in
