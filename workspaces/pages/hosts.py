"""The admin's Hosts page."""

from django.contrib import admin
from django.contrib.humanize.templatetags.humanize import intcomma, naturaltime
from django.forms import Form
from django.template.defaultfilters import filesizeformat
from django.utils.html import format_html, format_html_join

from accounts.callers import Caller
from accounts.panel import Panel, Shown, badge, operation
from workspaces.hosts import drains, membership
from workspaces.models import Host

_TONES = {"open": "ok", "cordoned": "warn", "draining": "warn", "lost": "danger", "revoked": "danger"}


class HostPanel(Panel):
    intro = "The machines that run workspaces. New ones go to the open host with the most room."
    change_form_template = "admin/host.html"
    list_display = ["name", "status", "cpus", "memory", "free_disk", "isolation", "last_seen"]
    fields = [*list_display[1:], "holds", "address", "version", "id"]
    search_fields = ["name"]
    ordering = ["name"]

    @admin.display(description="state")
    def status(self, host: Host) -> str:
        state = badge("Drain stopped", "danger") if host.drain_error else badge(host.state.title(), _TONES[host.state])
        return format_html_join(" ", "{}", [[state], *([badge(each, "danger")] for each in host.shortages)])

    @admin.display(description="load", ordering="load")
    def cpus(self, host: Host) -> str:
        return _bar(f"{host.load:.1f}", f"of {host.cpu} CPUs", host.load, host.cpu)

    @admin.display(description="memory held", ordering="held_mib")
    def memory(self, host: Host) -> str:
        return _bar(intcomma(host.held_mib), f"of {intcomma(host.memory_mib)} MiB", host.held_mib, host.memory_mib)

    @admin.display(ordering="free_bytes")
    def free_disk(self, host: Host) -> str:
        return filesizeformat(host.free_bytes)

    def isolation(self, host: Host) -> str:
        offered = (facts["isolation"] for facts in host.runtimes.values() if facts["available"])
        return format_html_join(" ", "{}", ([badge(name)] for name in offered))

    @admin.display(description="last sign of life", ordering="last_seen_at")
    def last_seen(self, host: Host) -> str:
        return naturaltime(host.last_seen_at) if host.memory_mib else "Has not started yet"

    def holds(self, host: Host) -> str:
        return "{workspaces} workspaces, {volumes} volumes".format_map(drains.holdings(host))

    @operation("Add a host", on_row=False)
    def invite(self, caller: Caller, row: None, form: Form) -> Shown:
        """You get a command to run on the new machine. It works once, within an hour.

        A host can read and change all of Roost's data, so add only machines that you trust as you do this one.
        """
        token, expires_at = membership.invite(caller)
        return "admin/join.html", {"token": token, "expires_at": expires_at}

    @operation("Cordon", offered=lambda host: not host.cordoned and not host.revoked_at)
    def cordon(self, caller: Caller, host: Host, form: Form) -> str:
        """New workspaces go to other hosts. Those that it has keep running, and still wake on it."""
        return f"{drains.set_cordon(caller, host, True)} takes no new work."

    @operation("Open", offered=lambda host: host.cordoned and not host.revoked_at)
    def uncordon(self, caller: Caller, host: Host, form: Form) -> str:
        """It takes new work again. A drain ends, and what has moved stays where it is."""
        return f"{drains.set_cordon(caller, host, False)} takes new work again."

    @operation("Drain", offered=lambda host: host.state in ("open", "cordoned"))
    def empty(self, caller: Caller, host: Host, form: Form) -> str:
        """It is cordoned, and its workspaces and volumes move to other hosts, a few at a time, with all their files.

        Each pauses while it moves. Containers lose their processes; other workspaces keep them if the new host can
        load their memory.
        """
        return f"{drains.start(caller, host)} is being drained."

    @operation("Revoke", offered=lambda host: host.joined and not host.revoked_at, danger=True)
    def revoke(self, caller: Caller, host: Host, form: Form) -> str:
        """It is cut off at once. What it still holds is out of reach until it joins again, so drain it first."""
        return f"{membership.revoke(caller, host)} is revoked."


def _bar(figure: str, whole: str, value: float, most: float) -> str:
    markup = '{} <span class="muted">{}</span><progress class="bar" value="{}" max="{}" aria-hidden="true"></progress>'
    return format_html(markup, figure, whole, value, most or 1)
