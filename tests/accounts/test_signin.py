import io
import json
import re

import pytest
from django.core.management import call_command
from django.test import Client
from django.urls import reverse

from accounts import callers
from accounts.models import User
from tests.accounts import PASSWORD


def sign_in(password, email="owner@example.com", **fields):
    client = Client()
    return client, client.post(reverse("account_login"), {"login": email, "password": password, **fields})


def is_signed_in(client):
    return client.get("/team/").status_code == 200


def manage(*arguments):
    call_command(*arguments, stdout=(output := io.StringIO()))
    return output.getvalue().strip()


def test_signing_in_and_out(owner):
    assert not is_signed_in(sign_in("wrong")[0])
    client, _ = sign_in(PASSWORD, "Owner@Example.com")
    assert is_signed_in(client)
    client.post(reverse("account_logout"))
    assert not is_signed_in(client)


def test_signing_in_leads_only_to_this_site(owner):
    assert sign_in(PASSWORD, next="/keys/")[1].url == "/keys/"
    assert sign_in(PASSWORD, next="https://elsewhere.example/")[1].url == "/"


def test_after_five_wrong_passwords_even_the_right_one_waits(owner):
    for _ in range(5):
        sign_in("wrong")
    client, response = sign_in(PASSWORD)
    assert "Too many" in response.text
    assert not is_signed_in(client)


def test_nobody_signs_up_uninvited():
    response = Client().post(reverse("account_signup"), {"email": "new@example.com", "password1": PASSWORD})
    assert "Invitation needed" in response.text
    assert not User.objects.exists()


def test_a_deactivated_user_is_shut_out(owner, signed_in):
    client = signed_in(owner)
    User.objects.update(is_active=False)
    assert not is_signed_in(client)
    assert not is_signed_in(sign_in(PASSWORD)[0])


@pytest.mark.parametrize("by", ["email", "command"])
def test_a_reset_link_works_once_and_ends_other_sign_ins(owner, signed_in, mailoutbox, by):
    elsewhere, client, new = signed_in(owner), Client(), "a different long phrase"
    if by == "email":
        for email in ("stranger@example.com", "owner@example.com"):
            assert client.post(reverse("account_reset_password"), {"email": email}).status_code == 302
        [mail] = mailoutbox
        link = re.search(r"http\S+/key/\S+", mail.body)[0]
    else:
        link = manage("reset_link", "owner@example.com")
    client.post(client.get(link).url, {"password1": new, "password2": new})

    assert is_signed_in(sign_in(new)[0])
    assert not is_signed_in(elsewhere)
    assert "password1" not in Client().get(link, follow=True).text


def test_the_first_admin_has_no_password_and_a_link_that_works_once():
    made = json.loads(manage("bootstrap", "--new-key"))
    first, second = Client(), Client()
    first.get(made["signin_url"])

    assert is_signed_in(first)
    assert second.get(made["signin_url"]).status_code == 404
    assert not is_signed_in(second)
    assert callers.from_token(made["api_key"]).is_admin
    manage("bootstrap")
    assert not User.objects.get().has_usable_password()


def test_a_form_from_another_site_is_refused(owner):
    client = Client(enforce_csrf_checks=True)
    client.force_login(owner.user)
    assert client.post("/team/rename/", {"name": "Taken"}).status_code == 403
    owner.team.refresh_from_db()
    assert owner.team.name == "Acme"
