"""Archives and build contexts, kept until a build has used them. Nothing here looks inside one."""

import asyncio
import hashlib
import io
import tarfile
import time
from collections.abc import AsyncIterable, Iterable
from datetime import timedelta
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.db.models import F, QuerySet, Sum
from django.utils import timezone

from accounts.callers import Caller
from common.db import db
from common.errors import Conflict, Invalid
from machines.disks import GIB
from workspaces.hosts import capacity, offers
from workspaces.models import Upload, UploadChunk

KEPT = timedelta(hours=24)
MAX_PER_TEAM = 2000
_CHUNK_BYTES = 4 * 2**20


def max_bytes() -> int:
    return settings.MAX_IMAGE_GIB * GIB


def of(caller: Caller) -> QuerySet[Upload]:
    """Return the team's uploads that have arrived whole."""
    caller.require("write")
    return Upload.objects.filter(team=caller.team).exclude(sha256="")


async def receive(caller: Caller, chunks: AsyncIterable[bytes], name: str = "") -> Upload:
    """Store an upload as it arrives. `name` is only for finding it again. The caller bounds `chunks` by `max_bytes`."""
    upload, digest, held = await db(_begin, caller, name), hashlib.sha256(), bytearray()
    try:
        async for chunk in chunks:
            digest.update(chunk)
            held += chunk
            if len(held) >= _CHUNK_BYTES:
                await db(_append, upload, held)
                held = bytearray()
        await db(_append, upload, held, digest.hexdigest())
    except BaseException:
        await asyncio.shield(db(upload.delete))
        raise
    return upload


def of_files(caller: Caller, files: dict[str, str]) -> Upload:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, text in files.items():
            if ".." in name.split("/") or name.endswith("/"):
                raise Invalid(f"files: {name[:100]!r} is not the path of a file inside the context.")
            member = tarfile.TarInfo(name.lstrip("/"))
            member.size, member.mtime = len(text.encode()), int(time.time())
            tar.addfile(member, io.BytesIO(text.encode()))
    upload = _begin(caller, "")
    _append(upload, packed.getvalue(), hashlib.sha256(packed.getvalue()).hexdigest())
    return upload


def require(caller: Caller, field: str, ids: Iterable[UUID]) -> None:
    if missing := set(ids).difference(of(caller).filter(pk__in=ids).values_list("pk", flat=True)):
        raise Invalid(f"{field}: your team has no upload {missing.pop()}. One is kept for a day.")


def write_to(upload_id: UUID, file: Path) -> bool:
    """Write an upload to `file`, and return whether the upload still existed."""
    chunks = UploadChunk.objects.filter(upload=upload_id).order_by("pk").values_list("data", flat=True)
    with file.open("wb") as target:
        target.writelines(chunks.iterator(4))
    return Upload.objects.filter(pk=upload_id).exists()


def expire() -> None:
    Upload.objects.filter(created_at__lt=timezone.now() - KEPT).delete()


def _begin(caller: Caller, name: str) -> Upload:
    if of(caller).count() >= MAX_PER_TEAM:
        raise Conflict(f"Your team has {MAX_PER_TEAM} uploads. Delete some.", code="too_many_uploads")
    return Upload.objects.create(team=caller.team, user=caller.user, host=offers.offers(caller)[0].host, name=name)


def _append(upload: Upload, data: bytes | bytearray, sha256: str = "") -> None:
    upload.host.refresh_from_db(fields=["free_bytes"])
    capacity.require_disk_room(upload.host)
    held = Upload.objects.filter(team=upload.team_id).aggregate(total=Sum("size_bytes", default=0))["total"]
    if held + len(data) > 2 * max_bytes():
        message = f"A team's uploads may hold {2 * settings.MAX_IMAGE_GIB} GiB in all. Delete some."
        raise Conflict(message, code="too_many_uploads")
    upload.chunks.create(data=data)
    Upload.objects.filter(pk=upload.pk).update(size_bytes=F("size_bytes") + len(data), sha256=sha256)
    upload.size_bytes, upload.sha256 = upload.size_bytes + len(data), sha256
