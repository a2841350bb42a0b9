"""Delivering budget alerts, at least once, by email and by webhook."""

import json
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.core.mail import send_mail
from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import F
from django.template.loader import render_to_string
from django.utils import timezone

from accounts.models import User
from accounts.scopes import Role
from billing import webhooks
from billing.models import Alert
from billing.money import plain
from common.errors import RoostError

RETRY_AFTER = [timedelta(minutes=minutes) for minutes in (1, 5, 30, 120, 480)]
AT_ONCE = 4
"""Slow receivers must leave worker threads for the workspaces."""


def due() -> list[UUID]:
    alerts = Alert.objects.filter(due_at__lte=timezone.now()).order_by("due_at")
    return list(alerts.values_list("pk", flat=True)[:AT_ONCE])


def deliver(alert_id: UUID) -> None:
    """Make one attempt to send whichever of an alert's email and webhook has not gone out yet."""
    row = Alert.objects.filter(pk=alert_id)
    alert = row.filter(due_at__lte=timezone.now()).select_related("budget__team", "budget__key").first()
    if alert is None:
        return
    # Booking the retry first claims the alert, and covers a worker that dies halfway.
    retry_at = timezone.now() + RETRY_AFTER[alert.attempts] if alert.attempts < len(RETRY_AFTER) else None
    if not row.filter(attempts=alert.attempts).update(attempts=F("attempts") + 1, due_at=retry_at):
        return
    errors = []
    if settings.ROOST_SENDS_EMAIL and not alert.emailed_at:
        try:
            _email(alert)
            row.update(emailed_at=timezone.now())
        except OSError as error:
            errors.append(f"The email could not be sent: {error}")
    if alert.budget.webhook_url and not alert.posted_at:
        try:
            webhooks.post(alert.budget.webhook_url, alert.budget.webhook_secret, str(alert.id), _payload(alert))
            row.update(posted_at=timezone.now())
        except RoostError as error:
            errors.append(error.message)
    row.update(error=" ".join(errors), due_at=retry_at if errors else None)


def _email(alert: Alert) -> None:
    """Email the alert to the team's owners, and to whoever holds the key."""
    budget = alert.budget
    members = User.objects.filter(is_active=True, memberships__team=budget.team).values_list(
        "email", "memberships__role"
    )
    holder = budget.key.user.email if budget.key else None
    recipients = [email for email, role in members if role == Role.OWNER or email == holder]
    subject = " ".join(f"[Roost] {budget}: {alert.percent}% spent".split())
    body = render_to_string("billing/alert_email.txt", {"alert": alert, "budget": budget, "url": settings.ROOST_URL})
    send_mail(subject, body, None, recipients)


def _payload(alert: Alert) -> bytes:
    budget = alert.budget
    data = {
        "budget_id": budget.id,
        "team_id": budget.team_id,
        "key_id": budget.key_id,
        "month": f"{alert.month:%Y-%m}",
        "percent": alert.percent,
        "amount": plain(alert.amount),
        "spent": plain(alert.spent),
        "suspends_at": budget.suspends_at,
    }
    kind = "budget.reached" if alert.percent == 100 else "budget.warning"
    return json.dumps({"type": kind, "timestamp": alert.created_at, "data": data}, cls=DjangoJSONEncoder).encode()
