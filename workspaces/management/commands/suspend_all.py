from typing import Any

from django.core.management.base import BaseCommand

from workspaces.lifecycle.states import State
from workspaces.management.bulk import move_all
from workspaces.models import Workspace
from workspaces.worker import spares


class Command(BaseCommand):
    help = "Suspend every workspace that runs on this host."

    def handle(self, *args: Any, **options: Any) -> None:
        spares.drain()
        move_all(Workspace.objects.filter(wanted=State.RUNNING), State.SUSPENDED, "Roost was shut down.")
