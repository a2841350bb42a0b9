"""Budgets, alerts and invoices."""

from ipaddress import ip_network

from roost.settings.base import CELERY_BEAT_SCHEDULE, env

ROOST_INVOICE_ISSUER = env.str("ROOST_INVOICE_ISSUER", "Roost", multiline=True)
ROOST_WEBHOOK_NETWORKS = [
    ip_network(network.strip()) for network in env.list("ROOST_WEBHOOK_NETWORKS", default=[]) if network.strip()
]

CELERY_BEAT_SCHEDULE |= {
    name: {"task": f"billing.tasks.{name}", "schedule": every_s, "options": {"expires": every_s}}
    for name, every_s in {"check_budgets": 5, "close_invoices": 900}.items()
}

FORMAT_MODULE_PATH = "roost.settings.formats"
