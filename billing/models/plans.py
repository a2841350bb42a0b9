"""What a team may use, and what it holds now."""

from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import models

from machines.runtimes import table

RUNTIMES = table.NAMES
NETWORK_MODES = ("none", "allowlist", "public")
ISOLATIONS = {name: isolation.policy_label for name, isolation in table.ISOLATIONS.items()}


def _limit(name: str) -> "models.PositiveIntegerField[Any, Any]":
    return models.PositiveIntegerField(name, null=True, blank=True)


class Plan(models.Model):
    """A named set of limits. Null is no limit."""

    name = models.CharField(max_length=60, unique=True)
    is_default = models.BooleanField("default for new teams", default=False)
    running_workspaces = _limit("running workspaces")
    workspaces = _limit("workspaces")
    vcpu = _limit("vCPUs")
    memory_mib = _limit("memory (MiB)")
    disk_gib = _limit("root disks (GiB)")
    volumes = _limit("volumes")
    volume_gib = _limit("volume space (GiB)")
    snapshots = _limit("snapshots")
    images = _limit("images")
    upload_mib = _limit("uploads (MiB)")
    max_run_s = _limit("longest run (seconds)")
    requests_per_minute = _limit("API requests a minute")
    runtimes = ArrayField(models.CharField(max_length=20), null=True, blank=True, verbose_name="allowed runtimes")
    weak_isolations = ArrayField(
        models.CharField(max_length=20), default=list, blank=True, verbose_name="allowed weak isolations"
    )
    network_mode = models.CharField(
        "most open network mode", max_length=20, choices=[(mode, mode) for mode in NETWORK_MODES], default="public"
    )
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["is_default"], condition=models.Q(is_default=True), name="one_default_plan")
        ]

    def __str__(self) -> str:
        return self.name


class Account(models.Model):
    """A team's plan, and the limits in which the team differs from it."""

    team = models.OneToOneField("accounts.Team", models.CASCADE, primary_key=True, related_name="account")
    plan = models.ForeignKey(Plan, models.PROTECT, related_name="accounts")
    overrides = models.JSONField(default=dict, blank=True)

    def __str__(self) -> str:
        return str(self.team)


class IsolationPolicy(models.Model):
    """The one row that says which kinds of isolation nobody may use."""

    forbidden = ArrayField(models.CharField(max_length=20), default=list, blank=True)

    class Meta:
        verbose_name_plural = "isolation policy"
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_isolation_policy")]

    def __str__(self) -> str:
        return "Isolation policy"


class Reservation(models.Model):
    """One subject's share of its team's quota. Use is the sum of these rows, so there is no counter to drift."""

    subject_id = models.UUIDField(primary_key=True)
    team = models.ForeignKey("accounts.Team", models.CASCADE, related_name="+")
    released = models.BooleanField(default=False)
    running_workspaces = models.PositiveIntegerField(default=0)
    workspaces = models.PositiveIntegerField(default=0)
    vcpu = models.PositiveIntegerField(default=0)
    memory_mib = models.PositiveIntegerField(default=0)
    disk_gib = models.PositiveIntegerField(default=0)
    volumes = models.PositiveIntegerField(default=0)
    volume_gib = models.PositiveIntegerField(default=0)
    snapshots = models.PositiveIntegerField(default=0)
    images = models.PositiveIntegerField(default=0)
    upload_mib = models.PositiveIntegerField(default=0)

    class Meta:
        indexes = [models.Index(fields=["team"], condition=models.Q(released=False), name="reservations_held")]
