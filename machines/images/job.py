"""One pull, import or build while it runs: its limits, its folder, and what it has to tell."""

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from machines import store
from machines.artifacts import cache
from machines.errors import MachineError
from machines.images.errors import ImageError
from machines.images.records import DISK, RECORD, Record
from machines.layout import Layout
from machines.network.policy import Policy

MAX_LOG_CHARACTERS = 4 * 2**20
PINS = "pins"


def jobs_folder(layout: Layout) -> Path:
    return layout.store / "jobs"


def excluding_collection(layout: Layout) -> AbstractContextManager[None]:
    return cache.locked(layout.store / "collection")


@dataclass
class Job:
    layout: Layout
    id: str
    team: str
    """Nothing that it makes or caches is used for another team."""
    policy: Policy
    limit_gib: int
    timeout_s: float
    logins: dict[str, str] = field(default_factory=dict, repr=False)
    """`user:password`, by registry."""
    insecure: bool = False

    def __post_init__(self) -> None:
        self.folder = jobs_folder(self.layout) / self.id
        self.progress = ""
        self.output: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.cancelled = threading.Event()
        self.pinned: set[str] = set()
        self._deadline = time.monotonic() + self.timeout_s
        self._logged = 0

    @property
    def limit_bytes(self) -> int:
        return self.limit_gib << 30

    def announce(self, progress: str) -> None:
        self.check()
        self.progress = progress
        self.output.put(f"==> {progress}\n")

    def log(self, text: str) -> None:
        if self._logged < MAX_LOG_CHARACTERS:
            self._logged += len(text)
            self.output.put(text if self._logged < MAX_LOG_CHARACTERS else "\n(Further output is left out.)\n")

    def check(self) -> None:
        """Raise if the job is cancelled or past its deadline, or if the host's disk is nearly full."""
        if self.cancelled.is_set():
            raise ImageError("cancelled", "The build was cancelled.")
        if time.monotonic() > self._deadline:
            raise ImageError("timeout", f"It was not done after {self.timeout_s:g} s. Raise timeout_s.")
        if not store.has_room(self.layout):
            raise MachineError("The host's disk is nearly full. Ask the operator to free space.")

    def too_large(self) -> ImageError:
        message = f"The image unpacks to more than the limit of {self.limit_gib} GiB."
        return ImageError("image_too_large", f"{message} The operator sets it with ROOST_MAX_IMAGE_GIB.")

    def pin(self, key: str) -> bool:
        """Keep an image from being collected while this job runs. Returns whether it exists."""
        with excluding_collection(self.layout):
            (self.folder / PINS).mkdir(parents=True, exist_ok=True)
            (self.folder / PINS / key).touch()
        self.pinned.add(key)
        return self.layout.image(key).exists()

    @contextmanager
    def file(self, name: str) -> Iterator[Path]:
        """Yield a path in the job's folder, and remove what is there afterwards."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            yield self.folder / name
        finally:
            store.remove(self.folder / name)

    def keep(self, disk: Path, record: Record) -> None:
        """Move a disk into the store as an image, unless another job has been first."""
        self.pin(record.key)
        with self.file("image") as folder:
            folder.mkdir(mode=0o700)
            store.sync(disk.rename(folder / DISK))
            store.write_json(folder / RECORD, record.model_dump(exclude={"key"}))
            with excluding_collection(self.layout):
                if not self.layout.image(record.key).exists():
                    folder.rename(self.layout.image(record.key))
        store.sync(self.layout.image(""))
