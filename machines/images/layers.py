"""Downloaded layers, kept so that none is fetched twice.

A manifest can name any digest, so knowing one must not be enough to get a layer. A layer is offered only to the team
that downloaded it, and to a pull from the repository that served it, which first has to serve that pull its manifest.
"""

import hashlib
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from machines import linux, store
from machines.images.job import Job
from machines.images.references import Reference
from machines.layout import Layout

OFFERED = "layers"
"""A job's folder of hard links, which no collection takes from it."""


def caches_folder(layout: Layout) -> Path:
    return layout.store / "layers"


def team_cache(job: Job) -> Path:
    return caches_folder(job.layout) / f"team-{job.team}"


def offer(job: Job, reference: Reference) -> Path:
    folder = job.folder / OFFERED
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o755)
    for cache in _caches(job, reference):
        for layer in cache.glob("*"):
            _link(layer, folder)
    return folder


def keep(job: Job, reference: Reference, work: Path, blobs: str) -> int:
    """Take in what a jail has downloaded to `blobs` under `work`. Returns its size in bytes."""
    size_bytes = 0
    with linux.opened(work) as root:
        folder = linux.open_in_root(root, blobs, os.O_DIRECTORY)
        try:
            for name in os.listdir(folder):  # noqa: PTH208
                found = os.lstat(name, dir_fd=folder)
                if stat.S_ISREG(found.st_mode) and re.fullmatch("[0-9a-f]{64}", name):
                    size_bytes += found.st_size
                    if size_bytes > job.limit_bytes:
                        raise job.too_large()
                    _keep_one(job, reference, name, os.open(name, os.O_NOFOLLOW, dir_fd=folder))
        finally:
            os.close(folder)
    return size_bytes


def _keep_one(job: Job, reference: Reference, name: str, fd: int) -> None:
    layer, digest = job.folder / OFFERED / name, hashlib.sha256()
    with open(fd, "rb") as downloaded, job.file("layer") as draft:
        with draft.open("wb") as copy:
            while block := downloaded.read(2**20):
                digest.update(block)
                copy.write(block)
        if digest.hexdigest() != name:
            return
        draft.chmod(0o644)
        store.sync(draft.replace(layer))
    for cache in _caches(job, reference):
        cache.mkdir(parents=True, exist_ok=True)
        _link(layer, cache)


def _caches(job: Job, reference: Reference) -> tuple[Path, Path]:
    # A registry whose certificate nobody checked does not speak for the real one.
    origin = hashlib.sha256(f"{reference.repository} {job.insecure}".encode()).hexdigest()
    return team_cache(job), caches_folder(job.layout) / f"repository-{origin}"


def _link(layer: Path, folder: Path) -> None:
    with suppress(FileExistsError, FileNotFoundError):  # there already, or collected meanwhile
        (folder / layer.name).hardlink_to(layer)
