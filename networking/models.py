"""Named lists, secrets, and the log of connections."""

import secrets
import uuid

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from machines.network import policy
from machines.network.egress.routes import REASONS, Target
from networking import sealing


class NamedList(models.Model):
    """Domains and ranges that an admin keeps, and any workspace can allow by the list's name."""

    name = models.SlugField(max_length=60, unique=True)
    description = models.CharField(max_length=200, blank=True)
    entries = ArrayField(models.TextField())
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


def new_placeholder() -> str:
    return f"roost_secret_{secrets.token_hex(16)}"


class Secret(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    team = models.ForeignKey("accounts.Team", models.CASCADE, related_name="secrets")
    name = models.CharField(max_length=100, help_text="Also the name of its environment variable")
    sealed = models.BinaryField()
    domains = ArrayField(models.TextField(), default=list, help_text="With none, guests get the value itself")
    allow_http = models.BooleanField(default=False, help_text="Whether it also goes to its domains without TLS")
    placeholder = models.CharField(max_length=60, default=new_placeholder, editable=False)
    all_workspaces = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="one_secret_per_name")]

    def __str__(self) -> str:
        return self.name

    def seal(self, value: str) -> None:
        """Encrypt and store the value. Set the team, name and domains first: the value decrypts only with those."""
        self.sealed = sealing.seal(value, self._purpose)

    def unseal(self) -> str | None:
        return sealing.unseal(self.sealed, self._purpose)

    @property
    def usable(self) -> bool:
        return self.unseal() is not None

    @property
    def _purpose(self) -> str:
        return " ".join(["secret", str(self.team_id), self.name, *self.domains])


class Authority(models.Model):
    """The one row with this installation's certificate authority."""

    sealed = models.BinaryField()

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_authority")]

    def __str__(self) -> str:
        return "Egress CA"


class Connection(models.Model):
    """All of a workspace's connections to one destination that had one outcome."""

    workspace_id = models.UUIDField()
    host = models.CharField(max_length=253)
    port = models.PositiveIntegerField(help_text="0 where the protocol has none")
    protocol = models.CharField(max_length=10)
    reason = models.CharField(max_length=30, blank=True)
    allowed = models.BooleanField()
    count = models.PositiveBigIntegerField()
    first_at = models.DateTimeField()
    last_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["workspace_id", "host", "port", "protocol", "reason"], name="one_line_per_outcome"
            )
        ]

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def explanation(self) -> str:
        return REASONS.get(self.reason, "")

    @property
    def is_domain(self) -> bool:
        return policy.domain(self.host) is not None

    def is_kept_out_by(self, rules: policy.Policy) -> bool:
        """Whether the workspace's own rules refused this destination, and still do."""
        if self.reason not in ("not_allowed", "denied", "network_off") or self.host == "*" or rules.mode == "none":
            return False
        target = Target.of_host(self.host, self.port)
        return not rules.permits(target.name, target.address)
