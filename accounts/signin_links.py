"""One-time sign-in links, for whoever can run commands on the host."""

from uuid import UUID

from django.conf import settings
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.urls import reverse

from accounts.models import User
from common.errors import NotFound


class _Tokens(PasswordResetTokenGenerator):
    """Makes and checks the links' tokens. Each covers the time of the last sign-in, so signing in spends it."""

    key_salt = "accounts.signin_links"


def url_for(user: User) -> str:
    return settings.ROOST_URL + reverse("accounts:signin_link", args=[user.id, _Tokens().make_token(user)])


def user_of(user_id: UUID, token: str) -> User:
    """Return and lock the user of a valid link. Sign them in within the same transaction, so two uses cannot race."""
    user = User.objects.select_for_update(no_key=True).filter(pk=user_id, is_active=True).first()
    if user is None or not _Tokens().check_token(user, token):
        raise NotFound("This sign-in link has been used or has expired. `roost manage bootstrap` prints a new one.")
    return user
