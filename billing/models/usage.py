"""What was used, and what it costs. Triggers keep the past of both tables from changing."""

from django.conf import settings
from django.contrib.postgres.constraints import ExclusionConstraint
from django.contrib.postgres.fields import DateTimeRangeField, RangeOperators
from django.db import models


class Resource(models.TextChoices):
    CPU = "cpu", "CPU"
    MEMORY = "memory", "Memory"
    STORAGE = "storage", "Storage"


class Rate(models.Model):
    """A price, in force from `starts_at` until the next rate for the same resource."""

    resource = models.CharField(max_length=10, choices=Resource.choices)
    price = models.DecimalField(
        max_digits=14,
        decimal_places=8,
        help_text="Dollars per vCPU-hour of CPU, GiB-hour of memory or GB-month of storage.",
    )
    starts_at = models.DateTimeField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-starts_at", "resource"]
        constraints = [
            models.UniqueConstraint(fields=["resource", "starts_at"], name="rates_do_not_overlap"),
            models.CheckConstraint(condition=models.Q(price__gte=0), name="rate_not_negative"),
        ]

    def __str__(self) -> str:
        return f"{self.get_resource_display()} from {self.starts_at:%Y-%m-%d %H:%M:%S}"


class Interval(models.Model):
    """A span of whole seconds in which a subject held fixed amounts. It outlives its subject, user and key."""

    team = models.ForeignKey("accounts.Team", models.PROTECT, related_name="+", db_index=False)
    kind = models.CharField(max_length=20)
    subject_id = models.UUIDField()
    name = models.TextField()
    labels = models.JSONField(default=dict)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.DO_NOTHING, null=True, related_name="+", db_constraint=False, db_index=False
    )
    key = models.ForeignKey(
        "accounts.ApiKey", models.DO_NOTHING, null=True, related_name="+", db_constraint=False, db_index=False
    )
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    vcpu = models.PositiveIntegerField(default=0)
    memory_mib = models.PositiveIntegerField(default=0)
    storage_gib = models.PositiveIntegerField(default=0)
    # What a suspended workspace would have held had it been left running. Never billed.
    saved_vcpu = models.PositiveIntegerField(default=0)
    saved_memory_mib = models.PositiveIntegerField(default=0)

    class Meta:
        verbose_name = "usage interval"
        indexes = [
            models.Index(fields=["subject_id", "-id"], name="intervals_of_subject"),
            models.Index(fields=["team", "ended_at"], name="intervals_of_team"),
        ]
        constraints = [
            ExclusionConstraint(
                name="intervals_do_not_overlap",
                expressions=[
                    ("subject_id", RangeOperators.EQUAL),
                    (
                        models.Func("started_at", "ended_at", function="tstzrange", output_field=DateTimeRangeField()),
                        RangeOperators.OVERLAPS,
                    ),
                ],
            )
        ]

    def __str__(self) -> str:
        return f"{self.name} from {self.started_at:%Y-%m-%d %H:%M:%S}"
