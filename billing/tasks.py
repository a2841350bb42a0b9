"""What beat runs. Each is safe to run twice, or at the same time as itself."""

from uuid import UUID

from billing import alerts, budgets, invoices
from common.celery import app
from common.sweeps import guarded


@app.task
def check_budgets() -> None:
    budgets.check_all()
    for alert_id in alerts.due():
        with guarded(f"alert {alert_id}"):
            deliver_alert.delay(str(alert_id))


@app.task
def deliver_alert(alert_id: str) -> None:
    alerts.deliver(UUID(alert_id))


@app.task
def close_invoices() -> None:
    invoices.close_due()
