"""Every team's workspaces and volumes in the admin panel."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.forms import Form
from django.http import HttpRequest

from accounts.callers import Caller
from accounts.panel import Panel, badge, operation
from billing import periods, usage
from billing.money import dollars
from workspaces.lifecycle import requests
from workspaces.lifecycle.states import GONE, OFF, PASSING, State
from workspaces.models import Volume, Workspace
from workspaces.models.owned import Owned


class StateFilter(admin.SimpleListFilter):
    """Deleted workspaces are listed only on request. Their history is what settles a dispute."""

    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return State.choices

    def queryset(self, request: HttpRequest, rows: QuerySet[Workspace]) -> QuerySet[Workspace]:
        return rows.filter(state=self.value()) if self.value() else rows.exclude(state=State.DELETED)


class OwnedPanel(Panel):
    list_select_related = ["team", "user"]
    search_fields = ["name", "=id", "user__email"]
    ordering = ["-created_at"]

    def cost_so_far(self, row: Owned) -> str:
        since = row.created_at.replace(microsecond=0)
        return dollars(usage.total(usage.Query(since, periods.now(), subject_id=row.id)).cost)


class WorkspacePanel(OwnedPanel):
    intro = "Of all teams. An admin can suspend, stop and delete them, and cannot look inside."
    change_form_template = "admin/workspace.html"
    list_display = ["name", "team", "user", "status", "isolation", "size", "created_at"]
    fields = ["status", "team", "user", "host", "runtime", "isolation", "image", "size", "cost_so_far", "id"]
    list_filter = ["team", StateFilter, "isolation"]

    @admin.display(description="state", ordering="state")
    def status(self, workspace: Workspace) -> str:
        return badge(
            workspace.get_state_display(), f"state {'passing' if workspace.state in PASSING else workspace.state}"
        )

    @admin.display(ordering="memory_mib")
    def size(self, workspace: Workspace) -> str:
        return f"{workspace.cpu} vCPU, {workspace.memory_mib} MiB, {workspace.disk_gib} GiB"

    def details(self, caller: Caller, workspace: Workspace) -> dict[str, Any]:
        return {"events": workspace.events.order_by("-id")[:200]}

    @operation("Suspend", offered=lambda workspace: workspace.wanted == State.RUNNING)
    def suspend(self, caller: Caller, workspace: Workspace, form: Form) -> str:
        """Its processes and files are kept. The team's next use wakes it, unless you lower their limits first."""
        return f"{requests.force(caller, workspace, 'suspend')} is being suspended."

    @operation("Stop", offered=lambda workspace: workspace.wanted not in OFF | GONE)
    def stop(self, caller: Caller, workspace: Workspace, form: Form) -> str:
        """Its processes end and its files are kept. It stays stopped until the team starts it."""
        return f"{requests.force(caller, workspace, 'stop')} is being stopped."

    @operation("Delete", offered=lambda workspace: workspace.state not in GONE, danger=True)
    def delete(self, caller: Caller, workspace: Workspace, form: Form) -> str:
        """Its root disk is erased, and that cannot be undone. Its volumes stay."""
        return f"{requests.force(caller, workspace, 'delete')} is being deleted."


class VolumePanel(OwnedPanel):
    intro = "Of all teams."
    list_display = ["name", "team", "user", "state", "size", "created_at"]
    fields = [*list_display, "host", "cost_so_far", "id"]
    list_filter = ["team", "state"]

    @admin.display(ordering="size_gib")
    def size(self, volume: Volume) -> str:
        return f"{volume.size_gib} GiB"
