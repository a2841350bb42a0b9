"""Egress and secrets."""
