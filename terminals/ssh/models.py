import uuid

from django.db import models
from django.utils import timezone

from accounts.models import ApiKey


class SshKey(models.Model):
    """A user's public key.

    Its rights, expiry and revocation are those of `grant`, an API key whose token nobody has seen.
    """

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    grant = models.OneToOneField(ApiKey, models.CASCADE, related_name="ssh_key")
    name = models.CharField(max_length=90)
    public_key = models.TextField()
    fingerprint = models.CharField(max_length=64, db_index=True)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        verbose_name = "SSH key"

    def __str__(self) -> str:
        return self.name
