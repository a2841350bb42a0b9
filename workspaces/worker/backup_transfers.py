"""Getting a joined host's disks to `roost backup`, by way of the archive store.

The command writes a request under `backups/HOST_ID` and wakes the host's worker. The worker puts the chunks that the
backup lacks beside the request, and then a reply. The command takes each chunk away as it comes, so the archive store
holds only a few at a time, and the host needs neither the backup's place nor its password.
"""

import itertools
import logging
import threading
import time
from collections.abc import Set
from uuid import UUID, uuid4

import zstandard
from django.utils import timezone
from pydantic import BaseModel

from common.celery import wake
from machines.archive import chunks, objects
from machines.errors import MachineError
from workspaces.hosts import loss
from workspaces.lifecycle.states import DEADLINES_S, State
from workspaces.models import Host
from workspaces.worker import backup_copies
from workspaces.worker.backup_copies import Copied
from workspaces.worker.lease import leased
from workspaces.worker.transfers import POLL_S, bucket

log = logging.getLogger(__name__)

SERVE = "workspaces.tasks.serve_backup"
MAX_WAITING_CHUNKS = 32
_LOOK_EVERY_CHUNKS = 8
_ASK_EVERY_S = 5
_ABANDONED_AFTER_S = 600


class Unanswered(MachineError):
    """A host is alive, and has not finished a request by its deadline."""


class _Request(BaseModel):
    key: str
    known: set[str]
    """The digests of chunks that need not be sent."""


class _Reply(BaseModel):
    copied: Copied = Copied()
    error: str = ""


def fetch(host: Host, key: str, known: Set[str], keep: chunks.Keep) -> Copied:
    """Have a host's worker run `backup_copies.copy`, and hand `keep` the chunks that are not `known`.

    One caller at a time may ask a host.
    """
    _require_alive(host)
    folder, request_id = f"backups/{host.id}", uuid4()

    def take(digest: str) -> None:
        keep(digest, objects.read_chunk(bucket(), folder, digest))
        bucket().delete(f"{folder}/{digest}")

    objects.remove(bucket(), folder)  # what an interrupted backup has left
    _write(f"{folder}/request-{request_id}", _Request(key=key, known=set(known)))
    deadline, asked_at = time.monotonic() + DEADLINES_S[State.ARCHIVING], -float("inf")
    try:
        while True:
            reply = _read(f"{folder}/reply-{request_id}")  # first, since every chunk precedes it
            taken = chunks.each(take, [name for name in bucket().names(folder) if "-" not in name])
            if reply:
                break
            _require_alive(host)
            if time.monotonic() > deadline:
                raise Unanswered(f"Its host, {host}, has not sent it in time.")
            if time.monotonic() - asked_at > _ASK_EVERY_S:  # a wake-up may be lost, or a worker die
                wake(SERVE, folder, request_id, host=host.name)
                asked_at = time.monotonic()
            if not taken:
                time.sleep(POLL_S)
    finally:
        objects.remove(bucket(), folder)
    if (answer := _Reply.model_validate_json(reply)).error:
        raise MachineError(answer.error)
    return answer.copied


def serve(folder: str, request_id: UUID) -> None:
    """Answer a request, unless it has been answered or withdrawn, or another thread is at it."""
    asked, answered = f"request-{request_id}", f"reply-{request_id}"
    sent, looking = itertools.count(), threading.Lock()

    def send(digest: str, data: bytes) -> None:
        if digest not in request.known:
            request.known.add(digest)
            with looking:
                if next(sent) % _LOOK_EVERY_CHUNKS == 0:
                    _await_room(folder, asked)
            bucket().put(f"{folder}/{digest}", chunks.pack(data))

    with leased(request_id) as had:
        if not had or answered in bucket().names(folder) or not (text := _read(f"{folder}/{asked}")):
            return
        request = _Request.model_validate_json(text)
        try:
            reply = _Reply(copied=backup_copies.copy(request.key, send))
        except MachineError as error:
            reply = _Reply(error=str(error))
        except Exception:
            log.exception("Could not copy %s for a backup", request.key)
            reply = _Reply(error="The log of its host's worker has the cause.")
        if asked in bucket().names(folder):
            _write(f"{folder}/{answered}", reply)


def _await_room(folder: str, request_name: str) -> None:
    deadline = time.monotonic() + _ABANDONED_AFTER_S
    while request_name in (names := bucket().names(folder)) and time.monotonic() < deadline:
        if len(names) <= MAX_WAITING_CHUNKS:
            return
        time.sleep(POLL_S)
    raise MachineError("The backup has stopped taking its chunks.")


def _require_alive(host: Host) -> None:
    heard = Host.objects.filter(pk=host.pk, revoked_at=None, last_seen_at__gt=timezone.now() - loss.lost_after())
    if not heard.exists():
        raise MachineError(f"Its host, {host}, is out of reach.")


def _write(key: str, message: BaseModel) -> None:
    bucket().put(key, chunks.pack(message.model_dump_json().encode()))


def _read(key: str) -> bytes | None:
    return (blob := bucket().get(key)) and zstandard.decompress(blob)
