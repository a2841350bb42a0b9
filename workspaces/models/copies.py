from django.db import models


class Copy(models.Model):
    """Records that a host has an image or a snapshot. These never change, so any copy is as good as the first."""

    host = models.ForeignKey("workspaces.Host", models.CASCADE, related_name="copies")
    path = models.CharField(max_length=255, help_text="Its folder in the store, and its key in the archive")
    in_archive = models.BooleanField(default=False, help_text="The archive store has it too")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["path", "host"], name="one_copy_per_host")]

    def __str__(self) -> str:
        return self.path
