from typing import Any

from django.core.management.base import BaseCommand

from workspaces.worker import registration, watch


class Command(BaseCommand):
    help = "Probe this host's runtimes, and record them and the built-in images."

    def handle(self, *args: Any, **options: Any) -> None:
        watch.recover(registration.register())
