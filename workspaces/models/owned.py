import uuid

from django.conf import settings
from django.db import models
from django.utils import timezone

from billing import metering
from billing.subjects import Subject
from machines.layout import FORMAT


class Owned(models.Model):
    """Something on a host that a team pays for."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    team = models.ForeignKey("accounts.Team", models.PROTECT, related_name="+", db_index=False)
    host = models.ForeignKey("workspaces.Host", models.PROTECT, related_name="+", db_index=False)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+", db_index=False)
    key_id = models.UUIDField(null=True, help_text="The API key that made it, whose budget it spends")
    name = models.CharField(max_length=63)
    labels = models.JSONField(default=dict, blank=True)
    format = models.PositiveSmallIntegerField(default=FORMAT, help_text="The version of its files in the store")
    destination = models.ForeignKey(
        "workspaces.Host",
        models.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        db_index=False,
        help_text="The host that it is on its way to",
    )
    in_archive = models.BooleanField(default=False, help_text="The archive store may hold a copy")
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name

    def meter_storage(self, size_gib: int) -> None:
        """Set the storage that is billed.

        What is on a lost host costs nothing, from that host's last sign of life on.
        """
        if self.host.lost_at:
            metering.set_usage(self.subject, at=self.host.last_seen_at)
        else:
            metering.set_usage(self.subject, storage_gib=size_gib)

    @property
    def kind(self) -> str:
        return str(self._meta.model_name)

    @property
    def subject(self) -> Subject:
        return Subject(self.kind, self.id, self.name, self.team_id, self.user_id, self.key_id, self.labels)

    @property
    def archive_key(self) -> str:
        return f"{self.kind}s/{self.id}"

    @property
    def topic(self) -> str:
        """The topic of the notices that say that this row has changed."""
        return f"{self.kind}:{self.id}"
