"""Budgets, alerts and invoices."""
