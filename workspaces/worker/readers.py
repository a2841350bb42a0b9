"""Starts the readers that `workspaces.agent.rescue` asks for."""

import logging
import threading
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import IO
from uuid import UUID

from django.conf import settings

from machines import rescue
from machines.archive import background
from machines.errors import MachineError
from machines.runtimes.base import Status
from workspaces.lifecycle.states import State
from workspaces.models import Workspace
from workspaces.worker.lease import leased
from workspaces.worker.machine import status_of

log = logging.getLogger(__name__)

MAX_PER_TEAM = 8
IDLE_S = 10
ARCHIVED_IDLE_S = 60
"""Longer, since the next reader must fetch the disk again."""

_lock = threading.Lock()
_running: defaultdict[UUID, set[str]] = defaultdict(set)


def start(workspace_id: UUID, reader_id: str) -> None:
    """Start a reader, unless it runs already or its team has too many. Whoever waits for it asks again.

    It has a thread of its own: a download may take hours, and must not hold one of the worker's.
    """

    def run() -> None:
        try:
            _serve(workspace, volumes, reader_id)
        finally:
            with _lock:
                of_team.discard(reader_id)

    workspace = Workspace.objects.get(pk=workspace_id)
    volumes = {each.path: settings.LAYOUT.volume(str(each.volume_id)) for each in workspace.attachments.all()}
    with _lock:
        of_team = _running[workspace.team_id]
        if reader_id not in of_team and len(of_team) < MAX_PER_TEAM:
            threading.Thread(target=run, name="reader", daemon=True).start()
            of_team.add(reader_id)


def _serve(workspace: Workspace, volumes: dict[str, Path], reader_id: str) -> None:
    layout, is_archived = settings.LAYOUT, workspace.state == State.ARCHIVED
    folder = layout.machine(str(workspace.id))
    files = {"/": folder / "root.img"}
    if workspace.read_only_root and workspace.memory:
        files["/tmp"] = folder / "scratch.img"
    disks: dict[str, int | str] = {}
    with ExitStack() as copies:
        for path, file in (files | volumes).items():
            copy = copies.enter_context(rescue.new_copy(layout))
            try:
                _fill(copy, workspace, file, from_archive=is_archived and path not in volumes)
                disks[path] = copy.fileno()
            except FileNotFoundError:
                disks[path] = f"The workspace's host has no disk for {path}."
            except (MachineError, OSError) as error:
                log.error("Could not copy %s of %s: %s", file.name, workspace.id, error)
                cause = error.strerror if isinstance(error, OSError) else error
                disks[path] = f"The disk for {path} could not be copied: {cause}"
        image = {name: workspace.image_config.get(name, "") for name in ("user", "workdir")}
        rescue.serve(layout, reader_id, disks, idle_s=ARCHIVED_IDLE_S if is_archived else IDLE_S, **image)


def _fill(copy: IO[bytes], workspace: Workspace, file: Path, *, from_archive: bool) -> None:
    if from_archive:
        background.load_file(
            settings.LAYOUT, settings.ROOST_ARCHIVE_URL, workspace.archive_key, file.name, copy.fileno()
        )
        return
    with leased(workspace.id, wait=True):
        rescue.reflink(file, copy, mounted=status_of(workspace) in (Status.RESIDENT, Status.RUNNING))
