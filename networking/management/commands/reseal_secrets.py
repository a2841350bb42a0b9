from typing import Any

from django.core.management.base import BaseCommand, CommandError

from networking import vault


class Command(BaseCommand):
    help = "Encrypt every secret under the current ROOST_SECRET_KEY, so that ROOST_OLD_SECRET_KEYS can be dropped."

    def handle(self, *args: Any, **options: Any) -> None:
        if lost := vault.reseal():
            names = ", ".join(f"{secret.name} of {secret.team}" for secret in lost)
            raise CommandError(f"No key opens {names}. Add the key to ROOST_OLD_SECRET_KEYS, or set them again.")
        self.stdout.write("Every secret is now encrypted under the current key.")
