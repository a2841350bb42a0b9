from django.db import models

from workspaces.models.workspaces import Workspace


class CommandRecord(models.Model):
    """Who ran a command, and how it ended. Only `workspaces.agent.commands.history` writes these."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="commands", db_index=False)
    command_id = models.CharField(max_length=256)
    command = models.TextField()
    session = models.TextField(blank=True)
    user = models.TextField(help_text="In the guest")
    actor = models.CharField(max_length=254, blank=True)
    key_id = models.CharField(max_length=40, blank=True)
    key_name = models.TextField(blank=True)
    created_at = models.DateTimeField(help_text="By the host's clock, since the guest's can be set")
    duration_s = models.FloatField(null=True)
    exit_code = models.PositiveSmallIntegerField(null=True)
    reason = models.CharField(max_length=10, blank=True, help_text="Empty while it runs; `unknown` if it was lost")

    class Meta:
        indexes = [models.Index(fields=["workspace", "-created_at", "-id"], name="commands_of_workspace")]
        constraints = [models.UniqueConstraint(fields=["workspace", "command_id"], name="one_record_per_command")]

    def __str__(self) -> str:
        return self.command


class UsedKey(models.Model):
    """An idempotency key of a command or cell. Only `workspaces.agent.idempotency` uses these."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+", db_index=False)
    work_id = models.CharField(max_length=40, help_text="The kind of work, and the key's digest")
    run = models.PositiveIntegerField(help_text="The workspace's, when the work was first sent")
    repeated = models.BooleanField(default=False, help_text="More than one request has come with it")
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "work_id"], name="one_use_per_key")]

    def __str__(self) -> str:
        return self.work_id
