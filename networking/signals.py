"""How this app tells the one that knows workspaces that some of them need their policy anew."""

from django.dispatch import Signal

list_changed = Signal()
"""Sent with `name`."""
secret_changed = Signal()
"""Sent with `team_id`, `name` and `all_workspaces`."""
