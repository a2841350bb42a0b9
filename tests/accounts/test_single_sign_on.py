"""OpenID Connect, against an independent provider on loopback."""

import json
import subprocess
import sys

import httpx
import oidc_provider_mock
import pytest
from django.test import Client
from django.urls import reverse

from accounts import invitations
from accounts.models import User


@pytest.fixture(scope="module")
def issuer():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        patch.setenv("no_proxy", "*")
        with oidc_provider_mock.run_server_in_thread() as server:
            yield f"http://localhost:{server.server_port}"


@pytest.fixture(scope="module")
def providers(issuer):
    """What the documented variables make of the setting."""
    variables = {"ISSUER": issuer, "CLIENT_ID": "roost", "CLIENT_SECRET": "secret", "NAME": "Acme ID"}
    show = "import json, roost.settings as s; print(json.dumps(s.SOCIALACCOUNT_PROVIDERS))"
    env = {f"ROOST_OIDC_{name}": value for name, value in variables.items()}
    return json.loads(subprocess.check_output([sys.executable, "-c", show], env=env))


@pytest.fixture
def vouch(issuer, providers, settings):
    """Starts a sign-in, and returns the browser with the address that the provider sends it back to."""
    settings.SOCIALACCOUNT_PROVIDERS = providers

    def vouch(email, verified=True):
        client = Client()
        assert "Continue with Acme ID" in client.get(reverse("account_login")).text
        httpx.put(f"{issuer}/users/{email}", json={"email": email, "email_verified": verified}).raise_for_status()
        authorize = client.post(reverse("openid_connect_login", args=["sso"])).url
        assert "code_challenge=" in authorize
        return client, httpx.post(authorize, data={"sub": email}).headers["Location"]

    return vouch


def user_after(client, callback):
    assert client.get(callback, follow=True).status_code < 500
    return User.objects.filter(pk=client.session.get("_auth_user_id")).first()


def test_a_member_signs_in_and_loses_a_password_that_their_inviter_could_have_chosen(owner, vouch):
    user = user_after(*vouch("Owner@example.com"))
    assert user == owner.user
    assert not user.has_usable_password()


def test_an_invited_person_gets_an_account_in_the_team(owner, vouch):
    invitations.create(owner, "new@example.com", "viewer")
    membership = user_after(*vouch("new@example.com")).memberships.get()
    assert (membership.team, membership.role) == (owner.team, "viewer")


@pytest.mark.parametrize(
    ("email", "verified"), [("stranger@example.com", True), ("owner@example.com", False), ("new@example.com", False)]
)
def test_strangers_and_unverified_addresses_stay_out(owner, vouch, email, verified):
    invitations.create(owner, "new@example.com", "viewer")
    assert user_after(*vouch(email, verified)) is None
    assert User.objects.count() == 1


def test_an_answer_meant_for_another_browser_is_refused(owner, vouch):
    _, callback = vouch("owner@example.com")
    assert user_after(Client(), callback) is None
