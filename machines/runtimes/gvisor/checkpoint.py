"""A sandbox's saved memory: the files that runsc writes in the machine's folder, and a seal that vouches for them."""

import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from machines import store
from machines.errors import MachineError

_FILES = ("checkpoint.img", "pages_meta.img", "pages.img")
_SEAL = "memory.json"
_SPENT_KEPT_S = 0.5


def exists(folder: Path) -> bool:
    return (folder / _SEAL).exists()


def seal(folder: Path) -> None:
    """Declare the files whole, and a match for the disks as they now are."""
    files = [folder / name for name in _FILES if (folder / name).exists()]
    store.sync(*files)
    store.write_json(folder / _SEAL, {"size_bytes": {file.name: file.stat().st_size for file in files}})


def verify(folder: Path) -> None:
    sealed = store.read_json(folder / _SEAL)
    if sealed is None:
        raise MachineError("Its processes ended before their memory was saved.")
    for name, size_bytes in sealed["size_bytes"].items():
        if not (folder / name).exists() or (folder / name).stat().st_size != size_bytes:
            raise MachineError(f"Its saved memory is damaged: {name} is missing or has changed size.")


def unseal(folder: Path) -> None:
    """Declare the saved memory out of date.

    This must come before the guest runs again: after a crash, old memory would be restored over newer disks.
    """
    if exists(folder):
        (folder / _SEAL).unlink()
        store.sync(folder)


def unsealing(folder: Path) -> list[str | Path]:
    """The start of a command line that does as `unseal` does, and then becomes the program that follows.

    That process outlives the worker. So wherever the worker dies, the memory is either still sealed or being restored.
    """
    return ["sh", "-ec", 'rm "$1"; sync "$2"; shift 2; exec "$@"', "unseal", folder / _SEAL, folder]


def discard(folder: Path) -> None:
    unseal(folder)
    for name in _FILES:
        store.remove(folder / name)


def discard_spent(folder: Path) -> None:
    """Remove the files after a restore, but hold them open for a moment.

    Their pages and blocks are freed as they are closed, which no first command need wait for.
    """
    held = ExitStack()
    for name in _FILES:
        with suppress(FileNotFoundError):
            held.enter_context((folder / name).open("rb"))
    threading.Timer(_SPENT_KEPT_S, held.close).start()
    discard(folder)
