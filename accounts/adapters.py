"""Fits django-allauth to Roost: nobody signs up without an invitation."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialLogin
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest

from accounts import invitations
from accounts.models import Invitation, User

_HIDDEN_MESSAGES = {"account/messages/logged_in.txt", "account/messages/logged_out.txt"}


class AccountAdapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def add_message(self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kw: Any) -> None:
        if message_template not in _HIDDEN_MESSAGES:
            super().add_message(request, level, message_template, *args, **kw)


class SingleSignOnAdapter(DefaultSocialAccountAdapter):
    """Lets an invited person sign up through single sign-on. A verified address replaces the invitation's link."""

    def is_open_for_signup(self, request: HttpRequest, sociallogin: SocialLogin) -> bool:
        return _invitations_for(sociallogin).exists()

    @transaction.atomic
    def save_user(self, request: HttpRequest, sociallogin: SocialLogin, form: Any = None) -> User:
        user = super().save_user(request, sociallogin, form)
        for invitation in _invitations_for(sociallogin):
            invitations.accept(invitation, user)
        return user


def _invitations_for(login: SocialLogin) -> QuerySet[Invitation]:
    verified = [address.email.lower() for address in login.email_addresses if address.verified]
    return invitations.pending().filter(email__in=verified, email=login.user.email.lower())
