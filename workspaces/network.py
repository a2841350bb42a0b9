"""A workspace's network settings, and how the worker puts them into force."""

import logging
from functools import cache
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import F, Q
from django.dispatch import receiver
from django.utils import timezone

from accounts import audit
from accounts.callers import Caller
from billing import limits
from common.errors import Conflict, Invalid
from common.sweeps import guarded
from machines.network import addresses, authority, control, links
from machines.relay.client import Agent
from machines.runtimes.table import RUNTIMES, in_words
from networking import connections, policies, signals
from networking.schemas import MAX_RULES, NetworkIn
from workspaces.lifecycle.states import AWAKE, State
from workspaces.lifecycle.transitions import changing
from workspaces.models import ImageBuild, Workspace
from workspaces.models.workspaces import PENDING, PRESENT

log = logging.getLogger(__name__)


def clean(caller: Caller, runtime: str, wanted: NetworkIn | None, current: dict[str, Any] | None) -> dict[str, Any]:
    network = policies.clean(caller, wanted, current)
    if network.get("private_network") and not _has_interface(runtime):
        others = in_words((name for name, row in RUNTIMES.items() if row.capabilities.network_interface), "or")
        raise Invalid(f"private_network: a {runtime} workspace has no network interface. Use {others}.")
    return network


def describe(workspace: Workspace) -> dict[str, Any]:
    joined = workspace.network.get("private_network")
    return workspace.network | {
        "mode_in_force": policies.mode_in_force(workspace.team_id, workspace.network),
        "private_address": str(addresses.private_address(str(workspace.id))) if joined else None,
    }


def allow(caller: Caller, workspace: Workspace, rule: str) -> Workspace:
    """Add one rule, losing none that someone else adds at the same moment."""
    with changing(workspace, caller) as change:
        change.require_present()
        workspace, current = change.workspace, change.workspace.network
        if len(current["allow"]) >= MAX_RULES:
            raise Conflict(f"The allow list has {MAX_RULES} entries. Remove some.", code="too_many_rules")
        wanted = NetworkIn(allow=[*current["allow"], rule], deny=[it for it in current.get("deny", ()) if it != rule])
        workspace.network = clean(caller, workspace.runtime, wanted, current)
        policies.require_effective(workspace.team_id, workspace.network, rule)
        change.revise()
        audit.record(caller, "workspace.allow", workspace.name, id=workspace.id, host=rule)
    return workspace


def connect(workspace: Workspace, agent: Agent) -> dict[str, str]:
    """Put the network policy into force, and return the variables that stand for the workspace's secrets."""
    machine_id, interface = str(workspace.id), _has_interface(workspace.runtime)
    policy, variables = policies.build(workspace.team_id, workspace.network, workspace.hostname)
    try:  # first, so that a guest cannot keep its old policy by not answering
        control.serve(settings.LAYOUT, machine_id, policy, interface=interface)
    except control.ProxyDown as error:  # the workspace runs with no way out until `sweep` finds the proxy again
        log.warning("workspace %s: %s", machine_id, error)
    inside = {
        "hostname": workspace.hostname,
        "link": links.for_guest(machine_id, private_network=bool(policy.private_network)) if interface else None,
        "certificate": policy.authority and authority.certificate(policy.authority),
    }
    agent.call_blocking("network.configure", inside)
    return variables


def disconnect(workspace: Workspace) -> None:
    control.drop(settings.LAYOUT, str(workspace.id))


def forget(workspace: Workspace) -> None:
    disconnect(workspace)
    connections.forget(workspace.id)


def sweep() -> None:
    """Store the proxy's log, and put right what it lacks after a restart, or after a change of a team's plan."""
    asked_at = timezone.now()
    try:
        serving, lines = control.collect(settings.LAYOUT)
    except control.ProxyDown:
        return
    here = Workspace.objects.filter(PRESENT, host__name=settings.ROOST_HOST_NAME)
    if lines:
        present = set(map(str, here.filter(pk__in={line["id"] for line in lines}).values_list("pk", flat=True)))
        connections.record([line for line in lines if line["id"] in present])
    awake = set(map(str, here.filter(state__in={*AWAKE, State.LOST}).values_list("pk", flat=True)))
    awake |= set(map(str, ImageBuild.objects.filter(state=ImageBuild.State.RUNNING).values_list("pk", flat=True)))
    for machine_id in serving.keys() - awake:
        control.drop(settings.LAYOUT, machine_id)
    limits_of = cache(limits.of)
    settled = here.filter(~PENDING, state=State.RUNNING, moved_at__lt=asked_at)
    for row in settled.values("pk", "team_id", mode=F("network__mode")):
        with guarded(row["pk"]):
            if serving.get(str(row["pk"])) != policies.most_closed(row["mode"], limits_of(row["team_id"]).network_mode):
                _revise(Q(pk=row["pk"]))


@receiver(signals.list_changed)
def _follow_list(name: str, **_: Any) -> None:
    _revise(Q(network__lists__contains=[name]))


@receiver(signals.secret_changed)
def _follow_secret(team_id: UUID, name: str, all_workspaces: bool, **_: Any) -> None:
    _revise(Q(team_id=team_id) & (Q() if all_workspaces else Q(network__secrets__contains=[name])))


def _revise(which: Q) -> None:
    # By team, so that two callers take the teams' locks in the same order.
    for workspace in Workspace.objects.filter(PRESENT, which).order_by("team_id").only("team_id"):
        with changing(workspace) as change:
            change.revise()


def _has_interface(runtime: str) -> bool:
    return RUNTIMES[runtime].capabilities.network_interface
