import uuid

from django.db import models
from django.utils import timezone


class Pool(models.Model):
    """How many guests of one image, runtime and size a host keeps booted."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    host = models.ForeignKey("workspaces.Host", models.CASCADE, related_name="pools", db_index=False)
    image = models.ForeignKey("workspaces.Image", models.CASCADE, related_name="pools")
    runtime = models.CharField(max_length=20)
    cpu = models.PositiveIntegerField()
    memory_mib = models.PositiveIntegerField()
    disk_gib = models.PositiveIntegerField()
    size = models.PositiveIntegerField()
    error = models.TextField(blank=True, help_text="Why it could not be filled")
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["host", "image", "runtime", "cpu", "memory_mib", "disk_gib"], name="one_pool_per_shape"
            )
        ]

    def __str__(self) -> str:
        return f"{self.image} on {self.runtime}"


class Spare(models.Model):
    """A booted guest that no team has had. A new workspace takes over its id and slot, and the row goes for good."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    host = models.ForeignKey("workspaces.Host", models.PROTECT, related_name="spares", db_index=False)
    slot = models.PositiveIntegerField()
    runtime = models.CharField(max_length=20)
    shape = models.CharField(max_length=16, help_text="A digest of its runtime, image and hardware")
    ready = models.BooleanField(default=False, help_text="If not, it is being booted or thrown away")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["host", "slot"], name="one_spare_per_slot")]

    def __str__(self) -> str:
        return str(self.id)
