"""What machines have on this host, found by looking at the host and not at any record."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from machines import cgroups, runtimes, store
from machines.cgroups import Cgroup
from machines.errors import MachineError
from machines.layout import Layout
from machines.network import links
from machines.relay.client import Agent
from machines.runtimes.microvm.qemu import Qemu

_SYNC_TIMEOUT_S = 20


def of_guests(layout: Layout) -> set[UUID]:
    """Machines that have a cgroup, a stream or a link."""
    names = list(cgroups.machine_ids(layout))
    for folder in (layout.endpoint(""), links.folder(layout, ""), layout.oci_state("")):
        names += (path.name for path in folder.glob("*"))
    return _ids(names)


def of_disks(layout: Layout) -> set[UUID]:
    return _stored(layout.machine(""))


def of_volumes(layout: Layout) -> set[UUID]:
    return _stored(layout.volume("").parent)


def of_snapshots(layout: Layout) -> set[UUID]:
    return _stored(layout.snapshot(""))


def has_processes(layout: Layout, machine_id: str) -> bool:
    return bool(Cgroup(layout, machine_id).pids())


def end_guest(layout: Layout, machine_id: str) -> None:
    """End a guest of any runtime. Its folder in the store stays, with what the guest had written."""
    if has_processes(layout, machine_id):
        with suppress(MachineError):
            Agent(layout, machine_id).call_blocking("sync", timeout_s=_SYNC_TIMEOUT_S)
    kill_guest(layout, machine_id)


def kill_guest(layout: Layout, machine_id: str) -> None:
    """End a guest at once, with no flush, and so with no need of the relay."""
    Qemu(layout, machine_id).release()  # the cgroup, the link and the stream are the same for every runtime
    store.remove(layout.oci_state(machine_id))


def remove_disk(layout: Layout, machine_id: str) -> None:
    for name in runtimes.NAMES:
        runtimes.runtime(layout, name).destroy(machine_id)


def remove_volume(layout: Layout, volume_id: str) -> None:
    store.remove(store.draft_of(layout.volume(volume_id)))
    store.remove(layout.volume(volume_id))


def remove_snapshot(layout: Layout, snapshot_id: str) -> None:
    folder = layout.snapshot(snapshot_id)
    for path in (folder, store.draft_of(folder), layout.pause_marker(snapshot_id)):
        store.remove(path)


def _stored(folder: Path) -> set[UUID]:
    """The ids of the entries in a folder of the store, drafts included."""
    return _ids(path.name.lstrip(".").partition(".")[0] for path in folder.iterdir())


def _ids(names: Iterable[str]) -> set[UUID]:
    """Keep the names that are UUIDs. The others are those of Roost's own jobs, which clear up after themselves."""
    found = set()
    for name in names:
        with suppress(ValueError):
            if str(UUID(name)) == name:
                found.add(UUID(name))
    return found
