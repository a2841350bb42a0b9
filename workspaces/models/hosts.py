import uuid

from django.db import models
from django.utils import timezone

from machines.runtimes.base import Capabilities


class Host(models.Model):
    """A machine that runs guests. Its worker listens on the queue `host.NAME`."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=63, unique=True)
    cpu = models.PositiveIntegerField()
    memory_mib = models.PositiveIntegerField()
    free_bytes = models.BigIntegerField(default=0)
    runtimes = models.JSONField(default=dict, help_text="By name: available, isolation, detail and capabilities")
    last_seen_at = models.DateTimeField(default=timezone.now)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    def __str__(self) -> str:
        return self.name

    def capabilities(self, runtime: str) -> Capabilities:
        return Capabilities(**self.runtimes[runtime]["capabilities"])
