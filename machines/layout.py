"""Where everything lives on a host. The database holds ids only, so a data folder can move."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

FORMAT = 1
"""The version of all that is stored under a data folder."""
VOLUME_PREFIX = "volume-"


@dataclass(frozen=True)
class Layout:
    data_dir: Path

    @cached_property
    def tag(self) -> str:
        """A short id that tells this installation's sockets, cgroups and namespaces from another's on the machine."""
        return hashlib.sha256(bytes(self.data_dir)).hexdigest()[:8]

    @property
    def logs(self) -> Path:
        return self.data_dir / "logs"

    @property
    def secrets(self) -> Path:
        return self.data_dir / "secrets"

    @property
    def store(self) -> Path:
        """A file system that can reflink. Only root enters it."""
        return self.data_dir / "store"

    def image(self, key: str) -> Path:
        """A folder with `root.img`. It never changes once made."""
        return self.store / "images" / key

    def machine(self, machine_id: str) -> Path:
        """A folder with `root.img`, and whatever else the runtime keeps: saved memory, its own record, logs."""
        return self.store / "machines" / machine_id

    @property
    def archived(self) -> Path:
        return self.store / "archived"

    def archived_records(self, machine_id: str) -> Path:
        """Copies of the records of an archived machine, which keep the kernel and tools that its memory needs."""
        return self.archived / machine_id

    def snapshot(self, snapshot_id: str) -> Path:
        """A flat folder with a copy of a machine's files, or of volumes, or both."""
        return self.store / "snapshots" / snapshot_id

    def pause_marker(self, snapshot_id: str) -> Path:
        """A file that exists while a guest may be paused for the snapshot."""
        return self.snapshot(f".{snapshot_id}.pausing")

    def snapshot_volume(self, snapshot_id: str, volume_id: str) -> Path:
        return self.snapshot(snapshot_id) / f"{VOLUME_PREFIX}{volume_id}.img"

    def volume(self, volume_id: str) -> Path:
        return self.store / "volumes" / f"{volume_id}.img"

    @property
    def uploads(self) -> Path:
        """Outside the store, because the web server writes them."""
        return self.data_dir / "uploads"

    def upload(self, upload_id: str) -> Path:
        return self.uploads / upload_id

    @property
    def sockets(self) -> Path:
        """The folder of Unix sockets.

        It lies outside the data folder, because a socket's path holds at most 107 bytes.
        """
        return Path("/run/roost") / self.tag

    @property
    def relay_socket(self) -> Path:
        return self.sockets / "relay" / "relay.sock"

    def peer_socket(self, host_id: str) -> Path:
        """The socket that leads through the peer gateway to another host's relay. This host itself has none."""
        return self.sockets / "peers" / f"{host_id}.sock"

    @property
    def egress(self) -> Path:
        """The egress proxy's sockets and policies."""
        return self.sockets / "egress"

    def endpoint(self, machine_id: str) -> Path:
        """A folder with the agent's byte stream: the socket `agent.sock`, or the FIFOs `to-guest` and `from-guest`."""
        return self.sockets / "guests" / machine_id

    def hold_note(self, machine_id: str) -> Path:
        """A file that exists while a guest is frozen for a shortage, and not because it is suspended."""
        return self.sockets / f"held-{machine_id}"

    @property
    def freezer_locks(self) -> Path:
        """A file in which each guest's freezer has a byte to lock."""
        return self.sockets / "freezers.lock"

    def oci_state(self, machine_id: str) -> Path:
        """Where runc or runsc keeps its notes. Removing it spares a `delete` command."""
        return self.sockets / "oci" / machine_id
