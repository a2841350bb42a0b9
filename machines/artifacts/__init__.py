"""What guests are made from: the kernel bundle, the tools and the built-in images.

Downloads are built into the cache by the hash of their recipe. Guests use copies in the store, named by the hash of
their content, because saved memory is only good with the very files that it was saved with.
"""

import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

from machines.artifacts import cache, images, system, toolbox
from machines.artifacts.images import BuiltinImage, builtin_images, clone_root
from machines.errors import MachineError
from machines.layout import Layout
from machines.sweeps import guarded

__all__ = ["BuiltinImage", "builtin_images", "clone_root", "ensure", "kernel", "named_in", "tools"]

_PROGRESS_EVERY_S = 15


def ensure(layout: Layout, progress: cache.Progress) -> None:
    """Build what is missing, make it current, and drop the kernels and tools that nothing uses any more."""
    _build_missing(layout, progress)
    built = system.build(layout)
    kernel_key = cache.digest(*(cache.file_digest(path) for path in sorted((built / "kernel").iterdir())))
    tools_key = toolbox.key(cache.digest(built.name, cache.file_digest(built / "python" / system.INTERPRETER)))
    _make_current(layout, "kernels", kernel_key, partial(shutil.copytree, built / "kernel", dirs_exist_ok=True))
    _make_current(layout, "tools", tools_key, partial(toolbox.pack, built / "python"))
    images.install(layout, images.key_of("base"))
    _collect(layout)


def tools(layout: Layout, key: str = "current") -> Path:
    """A folder with `tree/`, to bind read-only at /.roost, and the same as `tools.img`.

    It is kept for as long as its name appears in a JSON file in the folder of a machine or a snapshot.
    """
    return _installed(layout, "tools", key)


def kernel(layout: Layout, key: str = "current") -> Path:
    """A folder with `vmlinuz` and `initramfs`, kept like the tools."""
    return _installed(layout, "kernels", key)


def named_in(layout: Layout, *folders: Path) -> list[Path]:
    """List the kernels and tools that the machines in these folders were saved with."""
    records = "".join(_text_of(record) for folder in folders for record in folder.glob("*/*.json"))
    return sorted(folder for folder in _versions(layout) if folder.name in records)


def _installed(layout: Layout, kind: str, key: str) -> Path:
    folder = layout.store / kind / key
    if not folder.exists():
        raise MachineError(f"The store lacks {kind}/{key}.")
    return folder.resolve()


def _build_missing(layout: Layout, progress: cache.Progress) -> None:
    builds = {"the guest kernel and tools": (system.key(), partial(system.build, layout))}
    for name in images.PACKAGES:
        builds[f"the {name} image"] = (images.key_of(name), partial(images.build, layout, name))
    started = time.monotonic()
    with ThreadPoolExecutor() as pool:
        pending = {
            pool.submit(build): title
            for title, (key, build) in builds.items()
            if not (cache.root(layout) / key).exists()
        }
        while pending:
            progress(f"Building {', '.join(pending.values())} ({time.monotonic() - started:.0f} s so far)")
            for future in wait(pending, _PROGRESS_EVERY_S, "FIRST_COMPLETED").done:
                title = pending.pop(future)
                try:
                    future.result()
                except MachineError as error:
                    raise MachineError(f"Could not build {title}: {error}") from error
                progress(f"Built {title}")


def _make_current(layout: Layout, kind: str, key: str, fill: Callable[[Path], object]) -> None:
    folder = cache.made_once(layout.store / kind / key, fill)
    link = folder.with_name(".current")
    link.unlink(missing_ok=True)
    link.symlink_to(key)
    link.replace(folder.with_name("current"))


def _collect(layout: Layout) -> None:
    named = named_in(layout, layout.machine(""), layout.snapshot(""), layout.archived)
    for folder in _versions(layout) - {tools(layout), kernel(layout), *named}:
        with guarded("remove the unused", folder):
            cache.evict(folder)


def _versions(layout: Layout) -> set[Path]:
    kinds = (layout.store.resolve() / kind for kind in ("tools", "kernels"))
    return {folder for kind in kinds for folder in kind.glob("[0-9a-f]" * len(cache.digest()))}


def _text_of(record: Path) -> str:
    """Read a record, damaged or not. Other failures are raised, or what it names would be taken for unused."""
    try:
        return record.read_text(errors="replace")
    except FileNotFoundError:
        return ""
