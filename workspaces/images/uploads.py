"""Archives and build contexts, kept until a build has used them. Nothing here looks inside one.

Each is a file on the host whose web server received it, and counts toward its team's `upload_mib`.
"""

import asyncio
import hashlib
import io
import math
import os
import tarfile
import time
from collections.abc import AsyncIterable, Iterable
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from accounts.callers import Caller
from billing import quota
from common.celery import wake
from common.db import db
from common.errors import Conflict, Invalid, NotFound, Unavailable
from machines import store
from machines.disks import GIB
from workspaces.hosts import capacity
from workspaces.models import Host, Upload

KEPT = timedelta(hours=24)
MAX_PER_TEAM = 2000
REMOVE = "workspaces.tasks.remove_upload"
_MIB = 2**20
_CHUNK_BYTES = 2 * _MIB


def max_bytes() -> int:
    return settings.MAX_IMAGE_GIB * GIB


def of(caller: Caller) -> QuerySet[Upload]:
    """Return the team's uploads that have arrived whole."""
    caller.require("write")
    return Upload.objects.filter(team=caller.team).exclude(sha256="")


class _Writer:
    """Stores one new upload. Its methods block."""

    def __init__(self, caller: Caller, name: str) -> None:
        if of(caller).count() >= MAX_PER_TEAM:
            raise Conflict(f"Your team has {MAX_PER_TEAM} uploads. Delete some.", code="too_many_uploads")
        host, key_id = Host.objects.get(name=settings.ROOST_HOST_NAME), caller.key.id if caller.key else None
        self.upload = Upload.objects.create(team=caller.team, user=caller.user, key_id=key_id, host=host, name=name)
        self._file = settings.LAYOUT.upload(str(self.upload.id))
        self._digest = hashlib.sha256()

    def append(self, data: bytes | bytearray) -> None:
        """Take quota for the data, and write it. Each part is flushed, since one long flush would stall the disk."""
        upload = self.upload
        upload.host.refresh_from_db()
        capacity.require_disk_room(upload.host)
        upload.size_bytes += len(data)
        with transaction.atomic():
            quota.reserve(upload.subject, quota.Claim(upload_mib=math.ceil(upload.size_bytes / _MIB)))
            self._update(size_bytes=upload.size_bytes)
        self._digest.update(data)
        try:
            with self._file.open("ab") as file:
                file.write(data)
                file.flush()
                os.fdatasync(file.fileno())
        except OSError as error:
            raise Unavailable(f"Could not store the upload: {error.strerror}.", retry_after_s=60) from error

    def finish(self, rest: bytes | bytearray) -> Upload:
        self.append(rest)
        store.sync(self._file.parent)
        self.upload.sha256 = self._digest.hexdigest()
        self._update(sha256=self.upload.sha256)
        return self.upload

    def _update(self, **fields: object) -> None:
        if not Upload.objects.filter(pk=self.upload.pk).update(**fields):
            raise NotFound("The upload expired before it had arrived.")


async def receive(caller: Caller, chunks: AsyncIterable[bytes], name: str = "") -> Upload:
    """Store an upload as it arrives. `name` is only for finding it again. The caller bounds `chunks` by `max_bytes`."""
    writer, held = await db(_Writer, caller, name), bytearray()
    try:
        async for chunk in chunks:
            held += chunk
            if len(held) >= _CHUNK_BYTES:
                await db(writer.append, held)
                held = bytearray()
        return await db(writer.finish, held)
    except BaseException:
        await asyncio.shield(db(delete, writer.upload))
        raise


def of_files(caller: Caller, files: dict[str, str]) -> Upload:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, text in files.items():
            if ".." in name.split("/") or name.endswith("/"):
                raise Invalid(f"files: {name[:100]!r} is not the path of a file inside the context.")
            member = tarfile.TarInfo(name.lstrip("/"))
            member.size, member.mtime = len(text.encode()), int(time.time())
            tar.addfile(member, io.BytesIO(text.encode()))
    return _Writer(caller, "").finish(packed.getvalue())


def require(caller: Caller, field: str, ids: Iterable[UUID]) -> None:
    if missing := set(ids).difference(of(caller).filter(pk__in=ids).values_list("pk", flat=True)):
        raise Invalid(f"{field}: your team has no upload {missing.pop()}. One is kept for a day.")


@transaction.atomic
def delete(upload: Upload) -> None:
    """Delete an upload and give its quota back. Its host's worker removes the file."""
    quota.lock(upload.team_id)
    quota.release(upload.id)
    Upload.objects.filter(pk=upload.pk).delete()
    wake(REMOVE, upload.id, host=upload.host.name)
