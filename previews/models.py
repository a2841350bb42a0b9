import uuid

from django.conf import settings
from django.db import models
from django.utils import timezone


class Pass(models.Model):
    """The right to open one port, on a user's behalf: a link that they have shared, or their own browser's visit."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    workspace = models.ForeignKey("workspaces.Workspace", models.CASCADE, related_name="preview_passes")
    port = models.PositiveIntegerField()
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    key = models.ForeignKey("accounts.ApiKey", models.CASCADE, null=True, related_name="+")
    session_key = models.CharField(max_length=40, blank=True, help_text="Of a visit's sign-in; empty for a link")
    expires_at = models.DateTimeField(db_index=True)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    def __str__(self) -> str:
        return f"port {self.port} of {self.workspace_id}"

    @property
    def topic(self) -> str:
        """The topic of the notice that is sent when the pass is revoked."""
        return f"preview:{self.id}"
