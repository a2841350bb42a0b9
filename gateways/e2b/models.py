import uuid

from django.db import models
from django.utils import timezone

from workspaces.models import Workspace


class Sandbox(models.Model):
    """What E2B knows about a workspace and Roost does not. Its SDKs see only workspaces that have one."""

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="e2b")
    format = models.PositiveSmallIntegerField(default=1)
    template = models.CharField(max_length=200)
    auto_resume = models.BooleanField(default=False)
    internet = models.BooleanField(null=True)
    network = models.JSONField(default=dict, help_text="As the SDK gave it")

    def __str__(self) -> str:
        return self.id

    @property
    def id(self) -> str:
        return self.workspace_id.hex


class Grant(models.Model):
    """A key that has been given a sandbox's token. A signed URL names neither, so it is tried against these."""

    sandbox = models.ForeignKey(Sandbox, models.CASCADE, db_index=False)
    key = models.ForeignKey("accounts.ApiKey", models.CASCADE, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["sandbox", "key"], name="one_grant_per_key")]

    def __str__(self) -> str:
        return f"{self.key_id} on {self.sandbox_id}"


class TemplateBuild(models.Model):
    """One version of a template. A tag means the newest build that has it and is ready."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    format = models.PositiveSmallIntegerField(default=1)
    team = models.ForeignKey("accounts.Team", models.CASCADE, related_name="+", db_index=False)
    name = models.CharField(max_length=150)
    tags = models.JSONField(default=list)
    cpu = models.PositiveIntegerField()
    memory_mib = models.PositiveIntegerField()
    start_command = models.TextField(blank=True)
    ready_command = models.TextField(blank=True)
    job = models.ForeignKey("workspaces.ImageBuild", models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["team", "name", "-created_at"], name="builds_of_template")]

    def __str__(self) -> str:
        return self.image

    @property
    def image(self) -> str:
        return f"{self.name}:{self.id.hex[:12]}"
