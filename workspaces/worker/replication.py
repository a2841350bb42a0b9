"""Getting images and snapshots from the hosts that have them, by way of the archive store."""

import time
from uuid import NAMESPACE_URL, uuid5

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, TextField, Value
from django.db.models.functions import Cast, Concat

from common.celery import wake
from common.sweeps import guarded
from machines import archive, store
from machines.errors import MachineError
from workspaces.hosts.inventory import SHARE
from workspaces.lifecycle.states import DEADLINES_S, State
from workspaces.models import Copy, Host, Image, Snapshot, Workspace
from workspaces.models.workspaces import PRESENT
from workspaces.worker import transfers
from workspaces.worker.lease import leased
from workspaces.worker.transfers import POLL_S, bucket

_ASK_EVERY_S = 5
_TIDY_EVERY_S = 10
_OWN = Q(host__name=settings.ROOST_HOST_NAME)


def record(path: str) -> None:
    """Note that this host has an image or a snapshot."""
    Copy.objects.get_or_create(host=Host.objects.get(name=settings.ROOST_HOST_NAME), path=path)


def fetch(path: str) -> None:
    """Get an image or a snapshot from another host.

    Does nothing for what is here already, or is nowhere else, as a built-in image.
    """
    folder = settings.LAYOUT.store / path
    if folder.exists() or not Copy.objects.filter(path=path).filter(~_OWN | Q(in_archive=True)).exists():
        return
    with leased(uuid5(NAMESPACE_URL, path), wait=True):
        if not folder.exists():
            _await_in_archive(path)
            record(path)  # first, so that `tidy` knows of it whatever happens next
            transfers.load(path, folder)


def share(path: str) -> None:
    """Send an image or a snapshot to the archive store. The host that wants it asks again until it is there."""
    folder = settings.LAYOUT.store / path
    with leased(uuid5(NAMESPACE_URL, path)) as had:
        if had and folder.exists():
            if not archive.exists(bucket(), path):
                transfers.save(path, folder)
            Copy.objects.filter(path=path).update(in_archive=True)
        elif had:
            Copy.objects.filter(_OWN, path=path, in_archive=False).delete()


def tidy() -> float:
    """Drop the copies of what has been deleted. Images are freed with the rest of their cache."""
    images = Image.objects.annotate(path=Concat(Value("images/"), "key"))
    starting = Workspace.objects.filter(PRESENT, started_at=None).annotate(path=Concat(Value("images/"), "image_key"))
    snapshots = Snapshot.objects.exclude(state=Snapshot.State.DELETED)
    snapshots = snapshots.annotate(path=Concat(Value("snapshots/"), Cast("id", TextField()), output_field=TextField()))
    own = Copy.objects.filter(_OWN | Q(host__revoked_at__isnull=False))
    for rows in (images, starting, snapshots):
        own = own.exclude(Exists(rows.filter(path=OuterRef("path"))))
    for copy in own:
        with guarded(copy), leased(uuid5(NAMESPACE_URL, copy.path)) as had:
            if had:
                if copy.path.startswith("snapshots/"):
                    store.remove(settings.LAYOUT.store / copy.path)
                if copy.in_archive:
                    archive.remove(bucket(), copy.path)
                copy.delete()
    return _TIDY_EVERY_S


def _await_in_archive(path: str) -> None:
    deadline, asked_at = time.monotonic() + DEADLINES_S[State.STARTING], -float("inf")
    while not archive.exists(bucket(), path):
        if time.monotonic() > deadline:
            raise MachineError(f"{path} has not come from the host that has it. The log of its worker has the cause.")
        if time.monotonic() - asked_at > _ASK_EVERY_S:
            holders = Host.objects.filter(copies__path=path, lost_at=None).exclude(name=settings.ROOST_HOST_NAME)
            if (holder := holders.order_by("created_at").first()) is None:
                raise MachineError(f"The only host that has {path} is out of reach.")
            wake(SHARE, path, host=holder.name)
            asked_at = time.monotonic()
        time.sleep(POLL_S)
