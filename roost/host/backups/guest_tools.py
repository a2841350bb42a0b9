"""The guest kernels and tools that go into a backup.

The memory in a snapshot or an archive loads only with those that it was saved with, and a later release makes others.
"""

from collections.abc import Iterator
from pathlib import Path

from machines import artifacts, linux, shell, store
from machines.layout import Layout

KEY_PREFIX = "roost/store-"
_CHANGED_MEANWHILE = 1


def packed(layout: Layout, folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield the key and a tar of each that is needed, and of the records that keep them from being collected."""
    needed = artifacts.named_in(layout, layout.snapshot(""), layout.archived)
    for source in filter(Path.exists, (*needed, layout.archived)):
        inside, tar = source.resolve().relative_to(layout.store.resolve()), folder / "tools.tar"
        _tar(layout, "--create", "--sparse", "--sort=name", f"--file={tar}", str(inside), ok=(0, _CHANGED_MEANWHILE))
        yield KEY_PREFIX + "-".join(inside.parts), tar
        store.remove(tar)


def unpack(layout: Layout, tar: Path) -> None:
    _tar(layout, "--extract", f"--file={tar}")
    linux.syncfs(layout.store)


def _tar(layout: Layout, *arguments: str, ok: tuple[int, ...] = (0,)) -> None:
    shell.run("tar", f"--directory={layout.store}", "--numeric-owner", *arguments, ok=ok, timeout_s=600)
