"""The files of uploads: bringing one to a build, on this host or another, and removing those that are over."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from common.celery import wake
from common.sweeps import guarded
from machines import archive
from machines.errors import MachineError
from machines.images.errors import ImageError
from workspaces.images import uploads
from workspaces.models import Upload
from workspaces.worker import transfers
from workspaces.worker.lease import leased

SHARE = "workspaces.tasks.share_upload"
_ASK_EVERY_S = 5
_UNRECORDED_KEPT_S = 600
"""A file may be written before the transaction that records it has committed."""
_STALLED_S = 3600
"""An upload that a crash has cut off holds quota, and its team can neither see nor delete it."""


def fetch(upload_id: UUID, target: Path, meanwhile: Callable[[], None]) -> None:
    """Copy an upload to `target`, from another host by way of the archive store. `meanwhile` may raise to give up."""
    asked_at = -float("inf")
    while upload := Upload.objects.select_related("host").filter(pk=upload_id).first():
        if upload.host.name == settings.ROOST_HOST_NAME:
            try:
                shutil.copyfile(_file(upload_id), target)
            except FileNotFoundError:
                break
            return
        if upload.in_archive:
            target.unlink(missing_ok=True)
            transfers.load(upload.archive_key, target)
            return
        if upload.host.lost_at:
            raise MachineError(f"The host that received the upload {upload_id} is out of reach.")
        if time.monotonic() - asked_at > _ASK_EVERY_S:
            wake(SHARE, upload_id, upload.team_id, host=upload.host.name)
            asked_at = time.monotonic()
        meanwhile()
        time.sleep(transfers.POLL_S)
    raise ImageError("upload_gone", f"The upload {upload_id} has been deleted, or has expired.")


def share(upload_id: UUID) -> None:
    """Put an upload into the archive store, for another host."""
    with leased(upload_id) as had:
        if had and (upload := Upload.objects.filter(pk=upload_id, in_archive=False).first()):
            _mark_of_sharing(upload_id).touch()
            transfers.save(upload.archive_key, _file(upload_id))
            Upload.objects.filter(pk=upload_id).update(in_archive=True)


def remove(upload_id: UUID) -> None:
    """Remove the file of an upload that has been deleted, and its copy in the archive store."""
    with leased(upload_id, wait=True):
        _file(upload_id).unlink(missing_ok=True)
        if _mark_of_sharing(upload_id).exists():
            archive.remove(transfers.bucket(), Upload(id=upload_id).archive_key)
            _mark_of_sharing(upload_id).unlink()


def tidy() -> None:
    """Delete the uploads that are over, and the files that have no upload."""
    own = Q(host__name=settings.ROOST_HOST_NAME)
    for upload in Upload.objects.filter(own | Q(host__revoked_at__isnull=False)).select_related("host"):
        with guarded(upload):
            if _is_over(upload):
                uploads.delete(upload)
    recorded = set(Upload.objects.filter(own).values_list("pk", flat=True))
    for file in settings.LAYOUT.uploads.glob("*"):
        with guarded(file):
            if UUID(file.stem) not in recorded and time.time() - file.stat().st_mtime > _UNRECORDED_KEPT_S:
                remove(UUID(file.stem))


def _is_over(upload: Upload) -> bool:
    """Whether an upload has expired, has stopped arriving, or has no file, as after a restore."""
    file, age = _file(upload.id), timezone.now() - upload.created_at
    if upload.sha256:
        return age > uploads.KEPT or not file.exists()
    silent_s = time.time() - file.stat().st_mtime if file.exists() else age.total_seconds()
    return age > uploads.KEPT or silent_s > _STALLED_S


def _file(upload_id: UUID) -> Path:
    return settings.LAYOUT.upload(str(upload_id))


def _mark_of_sharing(upload_id: UUID) -> Path:
    """The file that exists while the archive store may hold a copy. It outlives the upload's row."""
    return _file(upload_id).with_suffix(".shared")
