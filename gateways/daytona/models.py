import uuid

from django.db import models
from django.utils import timezone


class Sandbox(models.Model):
    """What Daytona knows of a sandbox and Roost does not. A workspace without a row has the defaults.

    Its id is its workspace's, unless it was handed out while the image was still being built.
    """

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    team = models.ForeignKey("accounts.Team", models.CASCADE, related_name="+", db_index=False)
    workspace = models.OneToOneField("workspaces.Workspace", models.CASCADE, null=True, related_name="daytona")
    build = models.ForeignKey("workspaces.ImageBuild", models.SET_NULL, null=True, related_name="+")
    order = models.JSONField(default=dict, help_text="The request to create it, while it waits for `build`")
    public = models.BooleanField(default=False)
    links = models.ManyToManyField("previews.Pass", related_name="+", help_text="Behind its lasting preview URLs")
    signing_salt = models.UUIDField(default=uuid.uuid4)
    signers = models.ManyToManyField("accounts.ApiKey", related_name="+", help_text="Those given a signing key")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return str(self.id)
