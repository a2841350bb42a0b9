import uuid

from django.db import models
from django.utils import timezone

from accounts.callers import Caller


class Share(models.Model):
    """A link to one terminal. It lends its maker's rights, so it ends when they do. Revoking deletes it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    workspace = models.ForeignKey("workspaces.Workspace", models.CASCADE, related_name="terminal_shares")
    terminal = models.CharField(max_length=64)
    shell_id = models.CharField(max_length=64, blank=True, help_text="Tells it from later terminals of that name")
    writable = models.BooleanField(default=False)
    membership = models.ForeignKey("accounts.Membership", models.CASCADE, related_name="+")
    key = models.ForeignKey("accounts.ApiKey", models.CASCADE, null=True, related_name="+")
    digest = models.CharField(max_length=80, unique=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.terminal} in {self.workspace}"

    @property
    def sharer(self) -> Caller:
        return Caller(self.membership.user, self.membership.team, self.membership.role, self.key)

    @property
    def topic(self) -> str:
        return f"share:{self.id}"
