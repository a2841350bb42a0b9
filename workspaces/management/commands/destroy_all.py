from typing import Any

from django.core.management.base import BaseCommand

from workspaces.lifecycle.states import State
from workspaces.management.bulk import move_all
from workspaces.models import Workspace
from workspaces.worker import images, spares


class Command(BaseCommand):
    help = "Delete every workspace on this host, with its root disk, before removing an installation. There is no undo."

    def handle(self, *args: Any, **options: Any) -> None:
        spares.drain()
        move_all(Workspace.objects.exclude(state=State.DELETED), State.DELETED, "The installation was removed.")
        images.abandon_all("The installation was removed.")
