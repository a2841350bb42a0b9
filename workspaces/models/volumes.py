from django.contrib.postgres.constraints import ExclusionConstraint
from django.contrib.postgres.fields import RangeOperators
from django.db import models
from django.db.models import Case, F, Q, When
from django.db.models.functions import Lower

from workspaces.models.owned import Owned
from workspaces.models.workspaces import PRESENT, Workspace


class Volume(Owned):
    class State(models.TextChoices):
        CREATING = "creating"
        READY = "ready"
        GROWING = "growing"
        MOVING = "moving"
        DELETING = "deleting"
        DELETED = "deleted"
        FAILED = "failed"

    PASSING = (State.CREATING, State.GROWING, State.MOVING, State.DELETING)

    size_gib = models.PositiveIntegerField()
    actual_gib = models.PositiveIntegerField(default=0, help_text="The size that its file has reached")
    family = models.CharField(max_length=10, blank=True, help_text="block or host; empty until it is first attached")
    state = models.CharField(max_length=12, choices=State, default=State.CREATING)
    in_transit = models.BooleanField(default=False, help_text="Its only copy is the one in the archive store")
    reason = models.TextField(blank=True)
    source = models.ForeignKey("Snapshot", models.PROTECT, null=True, blank=True, related_name="awaiting_volumes")
    """The snapshot that its file is to be copied from."""
    source_disk = models.UUIDField(null=True, blank=True, help_text="Which of the snapshot's volumes")
    undo_snapshot = models.ForeignKey(
        "Snapshot", models.PROTECT, null=True, blank=True, related_name="+", db_index=False
    )
    """What its last restore replaced, for as long as that is kept."""
    snapshot_schedule = models.JSONField(null=True, blank=True, help_text="every_s and keep")
    next_snapshot_at = models.DateTimeField(null=True, blank=True, db_index=True)
    schedule_error = models.TextField(blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["team", "-created_at"], condition=PRESENT, name="volumes_of_team"),
            models.Index(fields=["host", "state"], name="volumes_of_host"),
        ]
        constraints = [models.UniqueConstraint("team", Lower("name"), condition=PRESENT, name="one_volume_per_name")]

    @property
    def pending(self) -> bool:
        return self.state in self.PASSING


class Attachment(models.Model):
    """A volume's place in a workspace.

    The row exists for as long as the guest may have the volume, so its constraint covers attaching and detaching too.
    """

    class State(models.TextChoices):
        ATTACHING = "attaching"
        ATTACHED = "attached"
        DETACHING = "detaching"

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="attachments", db_index=False)
    volume = models.ForeignKey(Volume, models.PROTECT, related_name="attachments", db_index=False)
    path = models.CharField(max_length=255)
    read_only = models.BooleanField(default=False)
    deletes_volume = models.BooleanField(default=False, help_text="It is a copy, which goes with its last workspace")
    state = models.CharField(max_length=10, choices=State, default=State.ATTACHING)

    class Meta:
        ordering = ["path"]
        constraints = [
            models.UniqueConstraint(fields=["volume", "workspace"], name="one_attachment"),
            models.UniqueConstraint(fields=["workspace", "path"], name="one_volume_per_path"),
            # Readers all stand under the volume's own id, and a writer under its workspace's. No two may differ.
            ExclusionConstraint(
                name="one_writer_or_many_readers",
                expressions=[
                    ("volume", RangeOperators.EQUAL),
                    (
                        Case(
                            When(Q(read_only=True), then=F("volume")),
                            default=F("workspace"),
                            output_field=models.UUIDField(),
                        ),
                        RangeOperators.NOT_EQUAL,
                    ),
                ],
            ),
        ]

    def __str__(self) -> str:
        return f"{self.volume} at {self.path}"
