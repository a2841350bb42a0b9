"""The admin's page of files that the database cannot account for."""

from django.contrib import admin
from django.contrib.humanize.templatetags.humanize import naturaltime
from django.forms import Form
from django.template.defaultfilters import filesizeformat

from accounts.callers import Caller
from accounts.panel import Panel, badge, operation
from workspaces.hosts import unknown_files
from workspaces.models import UnknownFile


class UnknownFilePanel(Panel):
    intro = (
        "What the hosts store and the database cannot account for, as after it was put back to an older dump. "
        "Each may be the only copy of someone's work, so it stays until you delete it."
    )
    list_display = ["name", "kind", "host", "size", "age", "status"]
    fields = ["status", "reason", "host", "path", "size", "modified_at", "created_at"]
    list_filter = ["host", "kind"]
    list_select_related = ["host"]
    search_fields = ["name"]
    ordering = ["-size_bytes"]

    @admin.display(ordering="size_bytes")
    def size(self, file: UnknownFile) -> str:
        return filesizeformat(file.size_bytes)

    @admin.display(description="last written", ordering="modified_at")
    def age(self, file: UnknownFile) -> str:
        return naturaltime(file.modified_at)

    @admin.display(description="state")
    def status(self, file: UnknownFile) -> str:
        return badge("Being deleted", "danger") if file.deleting else badge("Kept")

    @operation("Delete", offered=lambda file: not file.deleting, danger=True)
    def delete(self, caller: Caller, file: UnknownFile, form: Form) -> str:
        """It is erased from its host, and that cannot be undone. Copy it from its path first if you may want it."""
        return f"The {unknown_files.delete(caller, file)} is being deleted."
