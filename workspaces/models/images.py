import uuid

from django.db import models
from django.utils import timezone


class Image(models.Model):
    """What a root disk starts from. A workspace copies all that it needs, so an image can change or go."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    team = models.ForeignKey("accounts.Team", models.PROTECT, null=True, blank=True, related_name="images")
    name = models.CharField(max_length=200)
    key = models.CharField(max_length=200, help_text="Its folder in the store")
    config = models.JSONField(default=dict, help_text="env, user and workdir")
    size_bytes = models.BigIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["team", "name"], name="one_image_per_name"),
            models.UniqueConstraint(fields=["name"], condition=models.Q(team=None), name="one_shared_image_per_name"),
        ]

    def __str__(self) -> str:
        return self.name
