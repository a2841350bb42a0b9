import json
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import transaction

from accounts import audit, keys, signin_links, teams
from accounts.callers import Caller
from accounts.models import Team, User


class Command(BaseCommand):
    help = "Make the first admin if there is none, and print a one-time sign-in link for them as JSON."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--new-key", action="store_true", help="also make and print an API key with every scope")

    @transaction.atomic
    def handle(self, *args: Any, new_key: bool, **options: Any) -> None:
        admin = User.objects.filter(is_staff=True, is_active=True).order_by("created_at").first() or _first_admin()
        result = {"signin_url": signin_links.url_for(admin)}
        if new_key:
            membership = admin.memberships.order_by("created_at").first()
            if membership is None:
                raise CommandError(f"{admin} is in no team. Add them to one in the admin panel.")
            caller = Caller(admin, membership.team, membership.role)
            _, result["api_key"] = keys.create(caller, "client.env", scopes=caller.scopes)
        self.stdout.write(json.dumps(result))


def _first_admin() -> User:
    """Create the first admin. They have no password until they choose one, so there is none to guess."""
    email = settings.ROOST_ADMIN_EMAIL.lower()
    admin = User.objects.filter(email=email).first()
    if admin is None:
        admin, team = teams.create_user_with_team(email, None, "Default")
        teams.first_team_created.send(Team, team=team)
    admin.is_active = admin.is_staff = admin.is_superuser = True
    admin.save()
    audit.record(None, "admin.bootstrap", email)
    return admin
