from django.db import models
from django.db.models import Q

from workspaces.models.owned import Owned
from workspaces.models.workspaces import PRESENT


class Snapshot(Owned):
    """A workspace with its volumes, or one volume, as it was at one moment.

    Its files outlast its deletion for as long as something is still to be made from them. A fork relies on that: its
    snapshot is born `deleting`, so nobody sees it or pays for it, and it goes when the last child has its own disks.
    """

    class State(models.TextChoices):
        CREATING = "creating"
        READY = "ready"
        DELETING = "deleting"
        DELETED = "deleted"
        FAILED = "failed"

    workspace = models.ForeignKey("workspaces.Workspace", models.PROTECT, null=True, related_name="snapshots")
    volume = models.ForeignKey("workspaces.Volume", models.PROTECT, null=True, related_name="snapshots")
    state = models.CharField(max_length=12, choices=State, default=State.CREATING)
    reason = models.TextField(blank=True, help_text="Why it failed, or why it has no memory")
    due = models.BooleanField(default=True, help_text="Its files are still to be written")
    scheduled = models.BooleanField(default=False)
    expires_at = models.DateTimeField(null=True, blank=True, help_text="Set only on one that undoes a restore")
    repeats = models.BooleanField(default=False, help_text="Its restore came soon after the one before")
    idempotency_key = models.CharField(max_length=255, blank=True, help_text="Of its restore")
    request_digest = models.CharField(max_length=64, blank=True, help_text="Of its restore")
    memory = models.BooleanField(default=False, help_text="While it is due, whether memory is wanted")
    size_bytes = models.BigIntegerField(default=0, help_text="Allocated, counting the blocks that it shares")
    settings = models.JSONField(default=dict, help_text="The workspace's image, hardware and settings, by field")
    disks = models.JSONField(default=list, help_text="Its volumes: id, name, size_gib, family, path and read_only")

    class Meta:
        indexes = [
            models.Index(fields=["team", "-created_at", "-id"], condition=PRESENT, name="snapshots_of_team"),
            models.Index(fields=["host", "state"], name="snapshots_of_host"),
            models.Index(fields=["host"], condition=Q(due=True), name="snapshots_due"),
            models.Index(
                fields=["expires_at"], condition=Q(expires_at__isnull=False, state="ready"), name="snapshots_expiring"
            ),
        ]
        constraints = [models.CheckConstraint(condition=Q(workspace=None) ^ Q(volume=None), name="one_snapshot_source")]

    @property
    def undo(self) -> bool:
        return self.expires_at is not None

    @property
    def source(self) -> Owned:
        source = self.workspace or self.volume
        assert source is not None
        return source


UNUSED = Q(state=Snapshot.State.DELETING, due=False, awaiting_workspaces=None, awaiting_volumes=None)
"""Snapshots whose files can go."""
