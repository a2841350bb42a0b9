"""Locks that keep the removal of chunks apart from whoever is using them, also on S3 and across machines.

Each holder first writes a blob of its own and then looks for the others', so of two that start together at least one
sees the other. A holder rewrites its blob every minute. The lock of a process that has died is ignored: at once on its
own machine, and elsewhere once it is stale.
"""

import logging
import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from roost.host.backups.places import Place
from roost.host.console import say
from roost.host.errors import HostError

log = logging.getLogger(__name__)

STALE_AFTER_S = 1800
_RENEW_EVERY_S = 60
_POLL_S = 1
_FOLDER = "roost"  # never empty, so never removed under a process that is writing its lock


class Busy(HostError):
    """Another command is using the place."""


class _Holder(BaseModel):
    exclusive: bool
    machine: str
    pid: int
    renewed_at: float

    @property
    def alive(self) -> bool:
        ended = self.machine == _machine() and not Path(f"/proc/{self.pid}").exists()
        return not ended and time.time() - self.renewed_at < STALE_AFTER_S


class Lock:
    def __init__(self, place: Place, exclusive: bool) -> None:
        self._place = place
        self._key = f"{_FOLDER}/lock-{secrets.token_hex(8)}"
        self._holder = _Holder(exclusive=exclusive, machine=_machine(), pid=os.getpid(), renewed_at=time.time())

    def require_held(self) -> None:
        """Fail if others may have taken this lock for stale. Half the time is left for clocks that differ."""
        if time.time() - self._holder.renewed_at > STALE_AFTER_S / 2:
            raise HostError(f"The lock on {self._place} could not be renewed in time. Run the command again.")

    def renew(self) -> None:
        self.require_held()
        renewed = self._holder.model_copy(update={"renewed_at": time.time()})
        self._place.put(self._key, renewed.model_dump_json().encode())
        self.require_held()
        self._holder = renewed

    def release(self) -> None:
        with suppress(HostError):  # then it goes stale
            self._place.delete(self._key)

    def others(self) -> list[_Holder]:
        """List the living holders of other locks, and remove the locks of the dead."""
        living = []
        keys = {f"{_FOLDER}/{name}" for name in self._place.names(_FOLDER) if name.startswith("lock-")}
        for key in keys - {self._key}:
            holder = None
            with suppress(ValidationError):
                holder = _Holder.model_validate_json(self._place.get(key) or b"")
            if holder and holder.alive:
                living.append(holder)
            else:
                with suppress(HostError):  # as with credentials that may only add
                    self._place.delete(key)
        return living


@contextmanager
def shared(place: Place) -> Iterator[Lock]:
    """Keep every chunk in the place, waiting for a removal that is under way."""
    with _held(place, exclusive=False) as lock:
        if any(other.exclusive for other in lock.others()):
            say(f"Waiting for another command, which is removing backups from {place}")
            while any(other.exclusive for other in lock.others()):
                time.sleep(_POLL_S)
        yield lock


@contextmanager
def exclusive(place: Place) -> Iterator[Lock]:
    """Have the place alone, or raise Busy."""
    with _held(place, exclusive=True) as lock:
        if lock.others():
            raise Busy(f"Another command is using {place}. Try again when it has finished.")
        yield lock


@contextmanager
def _held(place: Place, *, exclusive: bool) -> Iterator[Lock]:
    def keep_renewing() -> None:
        while not done.wait(_RENEW_EVERY_S):
            try:
                lock.renew()
            except HostError as error:
                log.warning("%s", error)

    lock, done = Lock(place, exclusive), threading.Event()
    lock.renew()
    renewer = threading.Thread(target=keep_renewing, name="lock", daemon=True)
    renewer.start()
    try:
        yield lock
    finally:
        done.set()
        renewer.join()
        lock.release()


def _machine() -> str:
    """Name the set of processes that this one can see."""
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {Path('/proc/self/ns/pid').readlink()}"
