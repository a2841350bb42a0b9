from typing import Any

from allauth.account.forms import default_token_generator
from allauth.account.utils import user_pk_to_url_str
from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.urls import reverse

from accounts import audit
from accounts.models import User


class Command(BaseCommand):
    help = "Print a one-time link with which a user chooses a new password. For a Roost that sends no email."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")

    def handle(self, *args: Any, email: str, **options: Any) -> None:
        user = User.objects.filter(email=email.lower()).first()
        if user is None:
            raise CommandError(f"There is no account for {email}.")
        arguments = [user_pk_to_url_str(user), default_token_generator.make_token(user)]
        audit.record(None, "user.reset_link", user.email)
        self.stdout.write(settings.ROOST_URL + reverse("account_reset_password_from_key", args=arguments))
