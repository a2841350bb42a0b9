from billing.models.budgets import Alert, Budget
from billing.models.invoices import Credit, Invoice
from billing.models.plans import Account, IsolationPolicy, Plan, Reservation
from billing.models.usage import Interval, Rate, Resource

__all__ = [
    "Account",
    "Alert",
    "Budget",
    "Credit",
    "Interval",
    "Invoice",
    "IsolationPolicy",
    "Plan",
    "Rate",
    "Reservation",
    "Resource",
]
