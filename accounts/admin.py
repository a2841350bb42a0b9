"""Users and the audit trail in the admin panel."""

import json

from django.contrib import admin
from django.forms import Form

from accounts import users
from accounts.callers import Caller
from accounts.models import AuditEntry, User
from accounts.panel import Panel, badge, operation


class UserPanel(Panel):
    intro = "People join by invitation, from their team's page."
    list_display = ["email", "status", "last_login", "created_at"]
    fields = ["email", "status", "teams", "last_login", "created_at", "id"]
    list_filter = ["is_active", "is_staff"]
    search_fields = ["email"]
    ordering = ["email"]

    def status(self, user: User) -> str:
        if not user.is_active:
            return badge("Deactivated", "danger")
        return badge("Roost admin", "info") if user.is_staff else badge("Active", "ok")

    def teams(self, user: User) -> str:
        return ", ".join(f"{row.team} ({row.role})" for row in user.memberships.select_related("team"))

    @operation("Make admin", offered=lambda user: not user.is_staff)
    def promote(self, caller: Caller, user: User, form: Form) -> str:
        """A Roost admin can do all that this panel does, to every team."""
        return f"{users.change(caller, user.id, is_admin=True)} is an admin."

    @operation("Remove admin rights", offered=lambda user: user.is_staff)
    def demote(self, caller: Caller, user: User, form: Form) -> str:
        """They keep their roles in their teams."""
        return f"{users.change(caller, user.id, is_admin=False)} is no longer an admin."

    @operation("Deactivate", offered=lambda user: user.is_active, danger=True)
    def deactivate(self, caller: Caller, user: User, form: Form) -> str:
        """Their sign-ins, keys and terminals stop within 5 seconds. Their workspaces stay with their teams."""
        return f"{users.change(caller, user.id, is_active=False)} is deactivated."

    @operation("Activate", offered=lambda user: not user.is_active)
    def activate(self, caller: Caller, user: User, form: Form) -> str:
        """They can sign in again, and their keys work again."""
        return f"{users.change(caller, user.id, is_active=True)} is active."


class AuditPanel(Panel):
    intro = "Who did what. The database refuses to change or delete an entry."
    list_display = ["created_at", "who", "action", "target", "team", "facts"]
    fields = [*list_display, "key_id"]
    list_filter = ["team", "action", "created_at"]
    list_select_related = ["team"]
    search_fields = ["actor", "action", "target", "details"]
    ordering = ["-created_at"]

    @admin.display(ordering="actor")
    def who(self, entry: AuditEntry) -> str:
        return (entry.actor or "Roost") + (" (by key)" if entry.key_id else "")

    @admin.display(description="details")
    def facts(self, entry: AuditEntry) -> str:
        return ", ".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in entry.details.items())
