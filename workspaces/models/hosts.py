import uuid

from django.db import models
from django.utils import timezone

from machines.pressure.report import Disk
from machines.runtimes.table import Capabilities

OPEN = models.Q(cordoned=False, lost_at=None, revoked_at=None)
"""Hosts that take new work."""


class Host(models.Model):
    """A machine that runs guests. Its worker listens on the queue `host.NAME`."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=63, unique=True)
    cpu = models.PositiveIntegerField()
    memory_mib = models.PositiveIntegerField()
    free_bytes = models.BigIntegerField(default=0)
    used_bytes = models.BigIntegerField(default=0, help_text="Of the file system that its store is on")
    available_mib = models.PositiveIntegerField(null=True, help_text="Memory that is really free")
    disk_state = models.CharField(max_length=10, default=Disk.OK.value, help_text="`ok`, `low` or `full`")
    short_of_memory = models.BooleanField(default=False)
    memory_limit_mib = models.PositiveIntegerField(null=True, blank=True, help_text="The most that it promises")
    keeps_spares = models.BooleanField(default=True, help_text="Off from a shutdown until the next start")
    runtimes = models.JSONField(default=dict, help_text="By name: available, isolation, detail and capabilities")
    load = models.FloatField(default=0, help_text="The kernel's load average over a minute")
    held_mib = models.PositiveIntegerField(default=0, help_text="Its guests' memory, as placement last heard")
    version = models.CharField(max_length=40, blank=True, help_text="Of Roost")
    address = models.CharField(max_length=300, blank=True, help_text="Of its door, as HOST:PORT; empty if it is alone")
    certificate = models.TextField(blank=True, help_text="What it shows to other hosts, as PEM")
    joined = models.BooleanField(default=False, help_text="False for the first host, which has the databases")
    cordoned = models.BooleanField(default=False)
    draining = models.BooleanField(default=False)
    drain_error = models.TextField(blank=True, help_text="Why the last drain stopped short")
    last_seen_at = models.DateTimeField(default=timezone.now)
    steady_since = models.DateTimeField(default=timezone.now, help_text="Since when it has missed no sign of life")
    lost_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    def __str__(self) -> str:
        return self.name

    @property
    def state(self) -> str:
        facts = {"revoked": self.revoked_at, "lost": self.lost_at, "draining": self.draining, "cordoned": self.cordoned}
        return next((state for state, holds in facts.items() if holds), "open")

    @property
    def shortages(self) -> list[str]:
        """What it is short of, in words for an admin."""
        disk = [] if self.disk_state == Disk.OK else [f"Disk {self.disk_state}"]
        return [*disk, "Memory low"] if self.short_of_memory else disk

    def capabilities(self, runtime: str) -> Capabilities:
        return Capabilities(**self.runtimes[runtime]["capabilities"])


class JoinToken(models.Model):
    """Lets one machine become a host."""

    digest = models.CharField(max_length=80, unique=True)
    created_by = models.CharField(max_length=254)
    expires_at = models.DateTimeField()
    used_by = models.ForeignKey(Host, models.CASCADE, null=True, related_name="+")

    def __str__(self) -> str:
        return f"join token of {self.created_by}"
