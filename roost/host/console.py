"""What `roost up` shows the operator."""

import contextlib
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # a closed terminal must not get in the way of a clean stop
        print(text, flush=True)


def make_output_private() -> bool:
    """Keep other accounts from reading standard output, and return whether that worked.

    A file is closed to all but its owner. The systemd journal cannot be: whole groups read it, and it is often shipped.
    """
    try:
        status = os.fstat(sys.stdout.fileno())
        if stat.S_ISREG(status.st_mode):
            os.fchmod(sys.stdout.fileno(), status.st_mode & stat.S_IRWXU)
    except OSError:
        return False
    return os.environ.get("JOURNAL_STREAM") != f"{status.st_dev}:{status.st_ino}"


@contextlib.contextmanager
def step(title: str) -> Iterator[Callable[[str], None]]:
    """Show that something is under way. It yields a function that takes news of it."""
    started = time.monotonic()
    if sys.stdout.isatty():
        columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
        with Progress(*columns, console=Console(), transient=True) as progress:
            task = progress.add_task(title)
            yield lambda news: progress.update(task, description=f"{title}: {news}")
    else:
        say(f"{title}...")
        yield lambda news: say(f"  {news}")
    say(f"{title}: done in {time.monotonic() - started:.1f} s")
