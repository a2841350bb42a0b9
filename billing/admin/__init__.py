"""Quotas and money in the admin panel."""
