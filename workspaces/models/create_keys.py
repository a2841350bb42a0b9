from django.db import models
from django.utils import timezone


class CreateKey(models.Model):
    """What a request with an idempotency key has made. Only `workspaces.lifecycle.create_keys` uses these."""

    id = models.CharField(primary_key=True, max_length=64, help_text="A digest of the key and of who sent it")
    request_digest = models.CharField(max_length=64)
    row_id = models.UUIDField()
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.id
