"""Folders that are slow to make: each is made once, under a lock, and appears whole or not at all."""

import fcntl
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from machines import shell, store
from machines.layout import FORMAT, Layout

Progress = Callable[[str], None]


def root(layout: Layout) -> Path:
    """The folder of build results, which several data folders may share. Losing them costs only time."""
    return Path(os.environ.get("ROOST_CACHE_DIR") or layout.data_dir / "cache").absolute()


def digest(*recipe: object) -> str:
    return hashlib.sha256(repr((FORMAT, *recipe)).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Exclude other threads and processes that lock the same path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def made_once(folder: Path, fill: Callable[[Path], object]) -> Path:
    """Return `folder`, first having `fill` write its content into an empty one if it does not exist."""
    if folder.exists():
        return folder
    with locked(folder):
        if not folder.exists():
            with store.building(folder) as draft:
                draft.mkdir(mode=0o700)
                fill(draft)
                if any(entry.is_dir() for entry in draft.iterdir()):  # `building` flushes only the top level
                    shell.run("sync", "--file-system", draft, timeout_s=600)
    return folder


def evict(folder: Path) -> None:
    """Remove a folder, renaming it first so that an interrupted removal leaves nothing that looks whole."""
    draft = store.draft_of(folder)
    store.remove(draft)
    store.remove(folder.rename(draft))
