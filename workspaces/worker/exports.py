"""The host's part of `workspaces.agent.rescue`."""

import threading
from contextlib import ExitStack
from uuid import UUID

from django.conf import settings

from machines import rescue
from workspaces.worker.lease import leased


def serve(workspace_id: UUID, reader_id: str, volume_id: str) -> None:
    """Copy a disk, and serve its files from a thread of its own.

    A download may take hours, and must not hold one of the worker's threads.
    """

    def read() -> None:
        with held:
            rescue.serve(layout, reader_id, copy)

    layout, held = settings.LAYOUT, ExitStack()
    disk = layout.volume(volume_id) if volume_id else layout.machine(str(workspace_id)) / "root.img"
    with leased(workspace_id, wait=True):
        copy = held.enter_context(rescue.copy_of(layout, disk))
    threading.Thread(target=read, name="export", daemon=True).start()
