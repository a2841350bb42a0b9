import uuid

from django.db import models
from django.utils import timezone


class UnknownFile(models.Model):
    """Something in a host's store that the database cannot account for. Only an admin has it deleted."""

    class Kind(models.TextChoices):
        DISK = "disk"
        VOLUME = "volume"
        SNAPSHOT = "snapshot"
        IMAGE = "image"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    host = models.ForeignKey("workspaces.Host", models.CASCADE, related_name="+", db_index=False)
    kind = models.CharField(max_length=10, choices=Kind)
    name = models.CharField(max_length=255, help_text="The id or the key that it is stored under")
    path = models.TextField(help_text="On its host")
    reason = models.TextField(help_text="What the database says of it")
    size_bytes = models.BigIntegerField(help_text="Allocated, counting the blocks that it shares")
    modified_at = models.DateTimeField("last written")
    deleting = models.BooleanField(default=False, help_text="An admin has asked for it to be deleted")
    created_at = models.DateTimeField("found", default=timezone.now, editable=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["host", "kind", "name"], name="one_row_per_unknown_file")]

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"
