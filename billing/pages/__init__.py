"""A team's own view of its usage, limits, budgets and invoices."""
