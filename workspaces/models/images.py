import uuid
from dataclasses import replace

from django.db import models
from django.db.models import Q
from django.utils import timezone

from billing.subjects import Subject
from workspaces.models.owned import Owned


class Image(models.Model):
    """What a root disk starts from. A workspace copies all that it needs, so an image can change or go."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    team = models.ForeignKey("accounts.Team", models.PROTECT, null=True, blank=True, related_name="images")
    host = models.ForeignKey(
        "workspaces.Host", models.PROTECT, null=True, related_name="+", help_text="Where it was made; null if built in"
    )
    name = models.CharField(max_length=200)
    key = models.CharField(max_length=200, help_text="Its folder in the store")
    needs = models.JSONField(default=list, help_text="The keys of its bases and cached steps, which are kept with it")
    config = models.JSONField(default=dict, help_text="The fields of machines.images.records.Config")
    source = models.CharField(max_length=500, blank=True)
    digest = models.CharField(max_length=71, blank=True, help_text="Of its OCI configuration")
    labels = models.JSONField(default=dict, blank=True)
    sizes = models.JSONField(default=dict, blank=True, help_text="For the sandboxes that a gateway makes from it")
    size_bytes = models.BigIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["team", "name"], name="one_image_per_name"),
            models.UniqueConstraint(fields=["name"], condition=Q(team=None), name="one_shared_image_per_name"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def built_in(self) -> bool:
        return self.host_id is None

    @property
    def shared(self) -> bool:
        return self.team_id is None


class ImageKey(models.Model):
    """A key under which this installation has stored an image. It tells a deleted image from one that is unknown."""

    key = models.CharField(max_length=200, primary_key=True)

    def __str__(self) -> str:
        return self.key


class ImageBuild(Owned):
    """One attempt to pull, import or build an image. The image of its name changes only if it succeeds."""

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        READY = "ready"
        FAILED = "failed"
        CANCELLED = "cancelled"

    PENDING = (State.QUEUED, State.RUNNING)

    name = models.CharField(max_length=200)
    shared = models.BooleanField(default=False)
    sizes = models.JSONField(default=dict, blank=True, help_text="Passed on to the image")
    source = models.CharField(max_length=500, help_text="A reference, or `archive`, `dockerfile` or `steps`")
    order = models.JSONField(default=dict, help_text="What the worker is to do; emptied at the end")
    credentials = models.BinaryField(default=b"", help_text="Sealed; emptied at the end")
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    progress = models.CharField(max_length=200, blank=True)
    error_code = models.CharField(max_length=40, blank=True)
    reason = models.TextField(blank=True)
    needs = models.JSONField(default=list, help_text="Keys in the store that a next attempt can use")
    attempts = models.PositiveSmallIntegerField(default=0)
    log_characters = models.PositiveIntegerField(default=0)
    seen_at = models.DateTimeField(null=True, help_text="The worker's last sign of life")
    ended_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["team", "-created_at"], name="image_builds_of_team"),
            models.Index(fields=["host", "state"], name="image_builds_of_host"),
        ]

    @property
    def kind(self) -> str:
        return "build"

    @property
    def subject(self) -> Subject:
        return replace(super().subject, kind="image")

    @property
    def pending(self) -> bool:
        return self.state in self.PENDING


class ImageBuildOutput(models.Model):
    """A piece of a build's log."""

    build = models.ForeignKey(ImageBuild, models.CASCADE, related_name="output", db_index=False)
    end = models.PositiveIntegerField(help_text="The characters in the log, up to the end of this piece")
    text = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["build", "end"], name="one_piece_per_offset")]

    def __str__(self) -> str:
        return self.text


class Upload(Owned):
    """An archive on its way to a worker. Its file is on `host`, and in the archive store once another needs it."""

    size_bytes = models.BigIntegerField(default=0)
    sha256 = models.CharField(max_length=64, blank=True, help_text="Empty until it has arrived whole")
    name = models.CharField(max_length=200, blank=True)
