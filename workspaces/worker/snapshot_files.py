"""A snapshot's files in this host's store."""

from pathlib import Path

from django.conf import settings

from machines import store
from workspaces.models import Snapshot


def folder_of(snapshot: Snapshot) -> Path:
    return settings.LAYOUT.snapshot(str(snapshot.id))


def size_bytes(snapshot: Snapshot) -> int:
    return sum(file.stat().st_blocks * 512 for file in folder_of(snapshot).glob("*"))


def copy_volumes(snapshot: Snapshot) -> None:
    for disk in snapshot.disks:
        folder_of(snapshot).mkdir(exist_ok=True)
        with store.building(settings.LAYOUT.snapshot_volume(str(snapshot.id), disk["id"])) as draft:
            store.clone(settings.LAYOUT.volume(disk["id"]), draft)


def remove(snapshot: Snapshot) -> None:
    store.remove(folder_of(snapshot))
    store.remove(store.draft_of(folder_of(snapshot)))
