"""Private networks. Each is a namespace, the hub, that routes between its members' gateways and nowhere else."""

import hashlib
from contextlib import suppress
from pathlib import Path

from machines import store
from machines.layout import Layout
from machines.network import addresses, namespaces
from machines.network.namespaces import ROUTER_SYSCTLS
from machines.network.ruleset import GUEST_INTERFACE, PEERS_INTERFACE

_HUB_END, _GATEWAY_END = "fe80::1", "fe80::2"


def join(layout: Layout, machine_id: str, network: str, gateway: Path, container: Path | None) -> None:
    """Make `network` the machine's only one. A container's own namespace gets the address; a microVM sets it itself."""
    hub = _hubs(layout) / hashlib.sha256(network.encode()).hexdigest()[:32]
    if (hub / machine_id).exists() and (hub / machine_id).read_text() == "joined":
        return
    leave(layout, machine_id, container)
    address, port = addresses.private_address(machine_id), _port(machine_id)
    _hubs(layout).mkdir(mode=0o700, exist_ok=True)
    with namespaces.locked(_hubs(layout)):
        hub.mkdir(exist_ok=True)
        (hub / machine_id).touch()  # first, so that `leave` finds what a crash left half made
        namespaces.create(hub / "hub", ROUTER_SYSCTLS)
        namespaces.ip(
            hub / "hub",
            "link set lo up",
            f"address replace {addresses.PRIVATE_NETWORKS[1]}/128 dev lo",  # the sender of "no route to host"
            f"link add {port} up type veth peer {PEERS_INTERFACE} netns {gateway}",
            f"address add {_HUB_END}/64 dev {port} nodad",
            f"route add {address}/128 via {_GATEWAY_END} dev {port}",
        )
        namespaces.ip(
            gateway,
            f"link set {PEERS_INTERFACE} up",
            f"address add {_GATEWAY_END}/64 dev {PEERS_INTERFACE} nodad",
            f"route add {addresses.PRIVATE_NETWORKS} via {_HUB_END} dev {PEERS_INTERFACE}",
            f"route replace {address}/128 dev {GUEST_INTERFACE}",
        )
        if container:
            namespaces.ip(container, f"address replace {address}/128 dev eth0 nodad")
        (hub / machine_id).write_text("joined")


def leave(layout: Layout, machine_id: str, container: Path | None = None) -> None:
    for member in list(_hubs(layout).glob(f"*/{machine_id}")):
        hub = member.with_name("hub")
        with namespaces.locked(_hubs(layout)), suppress(FileNotFoundError):
            if namespaces.exists(hub):
                namespaces.ip(hub, f"link delete {_port(machine_id)}", may_fail=True)
            if container:
                address = addresses.private_address(machine_id)
                namespaces.ip(container, f"address delete {address}/128 dev eth0", may_fail=True)
            member.unlink()
            if set(member.parent.iterdir()) <= {hub}:
                namespaces.remove(hub)
                store.remove(member.parent)


def _hubs(layout: Layout) -> Path:
    return layout.sockets / "hubs"


def _port(machine_id: str) -> str:
    return f"m{addresses.private_address(machine_id).packed[-7:].hex()}"
