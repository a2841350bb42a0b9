"""Frees the images, cached steps and layers that nothing needs any more."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from machines import runtimes, store
from machines.artifacts import cache
from machines.images import builder, layers
from machines.images.job import PINS, excluding_collection, jobs_folder
from machines.images.records import Record
from machines.layout import Layout
from machines.network import control
from machines.sweeps import guarded

CACHES = ("step-", "empty-")
"""How the keys begin that no workspace starts from."""
_IMAGES = ("pulled-", "uploaded-", "built-")
_KINDS = (*_IMAGES, *CACHES)


def job_ids(layout: Layout) -> list[str]:
    return [folder.name for folder in jobs_folder(layout).glob("*")]


def unpinned(layout: Layout) -> set[str]:
    """The keys of the stored images that no job is using, without the built-in ones and the cached steps."""
    stored = {folder.name for folder in layout.image("").glob("*") if folder.name.startswith(_IMAGES)}
    return stored - {pin.name for pin in _in_jobs(layout, PINS)}


def pinned_by(layout: Layout, job_id: str) -> set[str]:
    """The keys of the images that a job has made or used, without the cached steps."""
    return {pin.name for pin in (jobs_folder(layout) / job_id / PINS).glob("*") if pin.name.startswith(_IMAGES)}


def discard_job(layout: Layout, job_id: str) -> None:
    """Remove the guest and the files of a job that no longer runs, however it ended."""
    control.drop(layout, job_id)
    if layout.machine(job_id).exists():
        for name in runtimes.NAMES:
            runtimes.runtime(layout, name).destroy(job_id)
    store.remove(jobs_folder(layout) / job_id)


def collect(layout: Layout, needed: Callable[[], tuple[set[str], set[str]]]) -> None:
    """Remove the images, cached steps and layers that neither a job nor `needed` keeps.

    `needed` gives the keys to keep with their layers, and those of which only the disk is still used.
    """
    with excluding_collection(layout):
        # Pins first: a job that ends in between has recorded its image by the time `needed` looks.
        pinned = {pin.name for pin in _in_jobs(layout, PINS)}
        kept_layers = {layer.name for layer in _in_jobs(layout, layers.OFFERED)}
        whole, disks = needed()
        for folder in layout.image("").glob("*"):
            with guarded("collect the image", folder):
                if folder.name in whole or folder.name in pinned:
                    kept_layers.update(
                        Record.read(layout, folder.name).layers if folder.name.startswith("pulled-") else ()
                    )
                elif folder.name.startswith(_KINDS) and folder.name not in disks:
                    cache.evict(folder)
                elif folder.name.startswith(tuple(f".{kind}" for kind in _KINDS)):  # an eviction that was interrupted
                    store.remove(folder)
        for link in builder.index_folder(layout).glob("*"):
            with guarded("collect the cached step", link):
                if not link.exists():
                    link.unlink()
        for layer in layers.caches_folder(layout).glob("*/*"):
            if layer.name not in kept_layers:
                with guarded("remove the layer", layer):
                    layer.unlink()


def _in_jobs(layout: Layout, subfolder: str) -> list[Path]:
    found: list[Path] = []
    for job_id in job_ids(layout):
        with suppress(FileNotFoundError):
            found += (jobs_folder(layout) / job_id / subfolder).iterdir()
    return found
