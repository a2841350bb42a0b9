"""Invoices and credits. Triggers refuse every change to them but the paid mark."""

import uuid

from django.db import models


class Invoice(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    serial = models.PositiveIntegerField(unique=True)
    team = models.ForeignKey("accounts.Team", models.PROTECT, related_name="invoices")
    month = models.DateField()
    issuer = models.TextField()
    team_name = models.TextField()
    format_version = models.PositiveSmallIntegerField(default=1)
    # In the row itself, so that freezing the row also keeps lines from being added.
    lines = models.JSONField()
    credited = models.DecimalField(max_digits=17, decimal_places=2)
    total = models.DecimalField(max_digits=17, decimal_places=2)
    closed_at = models.DateTimeField(auto_now_add=True)
    paid_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-serial"]
        constraints = [models.UniqueConstraint(fields=["team", "month"], name="one_invoice_a_month")]

    def __str__(self) -> str:
        return self.number

    @property
    def number(self) -> str:
        return f"INV-{self.serial:06}"

    @property
    def status(self) -> str:
        return "paid" if self.paid_at else "due" if self.total else "settled"


class Credit(models.Model):
    """Money owed back to a team. It comes off the team's next invoices."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    team = models.ForeignKey("accounts.Team", models.PROTECT, related_name="credits")
    invoice = models.ForeignKey(
        Invoice, models.PROTECT, null=True, blank=True, related_name="credits", verbose_name="corrects invoice"
    )
    amount = models.DecimalField("dollars", max_digits=11, decimal_places=2)
    reason = models.CharField(max_length=500)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-created_at"]
        constraints = [models.CheckConstraint(condition=models.Q(amount__gt=0), name="credit_positive")]

    def __str__(self) -> str:
        return f"Credit of ${self.amount}"
