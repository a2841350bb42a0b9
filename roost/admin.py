"""The admin panel: who may enter, its overview, and its tabs."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import URLPattern, URLResolver, include, path, reverse

from accounts.admin import AuditPanel, UserPanel
from accounts.models import AuditEntry, Team, User
from accounts.pages.access import PageRequest, team_page
from accounts.panel import Panel
from billing import periods, reports, usage
from billing.admin.money import BudgetPanel, CreditPanel, IntervalPanel, InvoicePanel, RatePanel
from billing.admin.quotas import IsolationPanel, PlanPanel, TeamPanel
from billing.models import Budget, Credit, Interval, Invoice, IsolationPolicy, Plan, Rate
from workspaces.admin import VolumePanel, WorkspacePanel
from workspaces.hosts import overview
from workspaces.models import Host, UnknownFile, Volume, Workspace
from workspaces.pages.hosts import HostPanel
from workspaces.pages.unknown_files import UnknownFilePanel

TABS: list[tuple[str, Any, type[Panel]]] = [
    ("Workspaces", Workspace, WorkspacePanel),
    ("Volumes", Volume, VolumePanel),
    ("Hosts", Host, HostPanel),
    ("Unknown files", UnknownFile, UnknownFilePanel),
    ("Teams", Team, TeamPanel),
    ("Users", User, UserPanel),
    ("Plans", Plan, PlanPanel),
    ("Rates", Rate, RatePanel),
    ("Budgets", Budget, BudgetPanel),
    ("Meter", Interval, IntervalPanel),
    ("Invoices", Invoice, InvoicePanel),
    ("Credits", Credit, CreditPanel),
    ("Isolation", IsolationPolicy, IsolationPanel),
    ("Audit trail", AuditEntry, AuditPanel),
]


class Site(admin.AdminSite):
    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Any:
        protected = super().admin_view(view, cacheable)

        @team_page
        @wraps(view)
        def page(request: PageRequest, *args: Any, **kwargs: Any) -> HttpResponse:
            request.caller.require("admin")
            return protected(request, *args, **kwargs)

        return page

    def get_urls(self) -> list[URLPattern | URLResolver]:
        """Route the overview and each tab.

        Django's sign-in and password pages are left out: they throttle no attempts.
        """
        panels = [self.get_model_admin(model) for _, model, _ in TABS]
        return [
            path("", self.admin_view(self.index), name="index"),
            *(
                path(
                    f"{str(panel.opts.verbose_name_plural).lower().replace(' ', '-')}/",
                    include(panel.urls),
                )
                for panel in panels
            ),
        ]

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        home = reverse("admin:index")
        tabs = [("Overview", home, request.path == home)]
        for label, model, _ in TABS:
            url = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
            tabs.append((label, url, request.path.startswith(url)))
        return {"tabs": tabs, "section": next(label for label, _, current in tabs if current)}

    def index(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:  # type: ignore[override]
        month = usage.Query(*periods.span(periods.this_month()))
        context = {
            "title": "Overview",
            **overview.summary(),
            "chart": reports.daily_costs(month),
            "teams": usage.grouped(month, "team")[:8],
        }
        return render(request, "admin/overview.html", self.each_context(request) | context)


site = Site()
for _, model, panel in TABS:
    site.register(model, panel)
