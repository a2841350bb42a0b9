"""Monthly caps on spending, and the alerts that they owe."""

import base64
import secrets
import uuid
from datetime import datetime, timedelta

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from billing import periods


def new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


class Budget(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    team = models.ForeignKey("accounts.Team", models.CASCADE, related_name="budgets")
    key = models.ForeignKey(
        "accounts.ApiKey", models.CASCADE, null=True, blank=True, related_name="+", help_text="Empty: the whole team."
    )
    amount = models.DecimalField("dollars a month", max_digits=15, decimal_places=6)
    alert_percents = ArrayField(models.PositiveSmallIntegerField(), default=list, blank=True)
    grace_s = models.PositiveIntegerField("grace period (seconds)")
    webhook_url = models.CharField("webhook URL", max_length=2000, blank=True)
    webhook_secret = models.CharField(max_length=64, default=new_secret, editable=False)
    locked = models.BooleanField(default=False, help_text="Only a Roost admin can change or remove it.")
    reached_at = models.DateTimeField(null=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["created_at"]
        constraints = [models.CheckConstraint(condition=models.Q(amount__gte=0), name="budget_not_negative")]

    def __str__(self) -> str:
        return f"Budget of key {self.key.name}" if self.key else f"Budget of team {self.team.name}"

    @property
    def suspends_at(self) -> datetime | None:
        """The end of the grace period, if the budget has been spent this month."""
        if self.reached_at and periods.month_of(self.reached_at) == periods.this_month():
            return self.reached_at + timedelta(seconds=self.grace_s)
        return None

    @property
    def state(self) -> str:
        if (suspends_at := self.suspends_at) is None:
            return "ok"
        return "grace" if timezone.now() < suspends_at else "capped"


class Alert(models.Model):
    """A threshold that a budget crossed. The row stays due until the alert is delivered or given up on."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    budget = models.ForeignKey(Budget, models.CASCADE, related_name="alerts")
    month = models.DateField()
    percent = models.PositiveSmallIntegerField()
    amount = models.DecimalField(max_digits=15, decimal_places=6)
    spent = models.DecimalField(max_digits=21, decimal_places=6)
    emailed_at = models.DateTimeField(null=True)
    posted_at = models.DateTimeField(null=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-created_at"]
        constraints = [models.UniqueConstraint(fields=["budget", "month", "amount", "percent"], name="alert_once")]

    def __str__(self) -> str:
        return f"{self.percent}% in {self.month:%B %Y}"
