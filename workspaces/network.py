"""A workspace's network settings, and how the worker puts them into force."""

import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from django.conf import settings

from accounts.callers import Caller
from common.errors import Invalid
from machines import runtimes
from machines.network import authority, control, links
from machines.relay.client import Agent
from networking import connections, policies
from networking.schemas import NetworkIn

if TYPE_CHECKING:
    from workspaces.models import Workspace

log = logging.getLogger(__name__)


def clean(caller: Caller, runtime: str, wanted: NetworkIn | None, current: dict[str, Any] | None) -> dict[str, Any]:
    network = policies.clean(caller, wanted, current)
    if network.get("private_network") and not _has_interface(runtime):
        raise Invalid(f"private_network: a {runtime} workspace has no network interface. Use microvm or container.")
    return network


def connect(workspace: "Workspace", agent: Agent) -> dict[str, str]:
    """Returns the variables that stand for the workspace's secrets."""
    machine_id, interface = str(workspace.id), _has_interface(workspace.runtime)
    policy, variables = policies.build(workspace.team_id, workspace.network, workspace.name)
    try:  # first, so that a guest cannot keep its old policy by not answering
        control.serve(settings.LAYOUT, machine_id, policy, interface=interface)
    except control.ProxyDown as error:  # the workspace runs with no way out until `sweep` finds the proxy again
        log.warning("workspace %s: %s", machine_id, error)
    inside = {
        "hostname": workspace.name,
        "link": links.for_guest(machine_id, private_network=bool(policy.private_network)) if interface else None,
        "certificate": policy.authority and authority.certificate(policy.authority),
    }
    agent.call_blocking("network.configure", inside)
    return variables


def disconnect(workspace: "Workspace") -> None:
    control.drop(settings.LAYOUT, str(workspace.id))


def forget(workspace: "Workspace") -> None:
    disconnect(workspace)
    connections.forget(workspace.id)


def sweep() -> None:
    with suppress(control.ProxyDown):
        _, lines = control.collect(settings.LAYOUT)
        connections.record(lines)


def _has_interface(runtime: str) -> bool:
    return runtimes.runtime(settings.LAYOUT, runtime).capabilities.network_interface
