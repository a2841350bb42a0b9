"""Plans, quotas, metering, budgets and invoices."""
