"""Which hosts have which images and snapshots."""

from common.celery import wake
from workspaces.models import Copy, Host, Image, Snapshot
from workspaces.models.hosts import OPEN

SHARE = "workspaces.tasks.share_copy"


def hand_over(host: Host) -> bool:
    """Whether the archive store has all that only this host has. If not, the host is asked for it.

    Once it has, another host answers for them.
    """
    safe = Copy.objects.filter(in_archive=True).values("path")
    elsewhere = Copy.objects.exclude(host=host).filter(host__cordoned=False, host__lost_at=None).values("path")
    only_here = host.copies.exclude(path__in=safe).exclude(path__in=elsewhere).values_list("path", flat=True)[:2]
    for path in only_here:
        wake(SHARE, path, host=host.name)
    if only_here or Snapshot.objects.filter(host=host, due=True).exists():
        return False
    if heir := Host.objects.filter(OPEN).order_by("joined", "created_at").first():
        Snapshot.objects.filter(host=host, state=Snapshot.State.READY).update(host=heir)
        Image.objects.filter(host=host).update(host=heir)
    return True
