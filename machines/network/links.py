"""A guest's link: a tap or veth whose host end is alone in a gateway namespace, where only the proxy listens.

`up` makes what a runtime needs in order to launch. The rest is wired in the background while the guest starts.
"""

import fcntl
import os
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from machines import shell, store
from machines.errors import MachineError
from machines.layout import Layout
from machines.network import addresses, namespaces, private, ruleset
from machines.network.namespaces import ROUTER_SYSCTLS
from machines.network.perimeter import Perimeter
from machines.network.ruleset import GUEST_INTERFACE
from machines.runtimes.base import Spec

_TUNSETIFF, _TUNSETPERSIST = 0x400454CA, 0x400454CB
_TAP_FLAGS = 0x2 | 0x1000 | 0x4000  # IFF_TAP, IFF_NO_PI, IFF_VNET_HDR
# A container does not own its namespace, so its root holds no capability there.
_CONTAINER_SYSCTLS = namespaces.SYSCTLS | {"ipv4/ip_unprivileged_port_start": 0}


@dataclass(frozen=True)
class Link:
    namespace: Path
    """Where `interface` is: the gateway's namespace for a tap, the guest's own namespace for a veth."""
    interface: str
    mac: str
    """The guest's."""


def folder(layout: Layout, machine_id: str) -> Path:
    return layout.sockets / "links" / machine_id


def gateway_side(layout: Layout, machine_id: str) -> Path:
    return folder(layout, machine_id) / "gate"


def guest_side(layout: Layout, machine_id: str) -> Path:
    """The namespace that a container runs in."""
    return folder(layout, machine_id) / "guest"


def up(layout: Layout, spec: Spec, kind: Literal["tap", "veth"]) -> Link:
    folder(layout, spec.id).mkdir(mode=0o700, parents=True, exist_ok=True)
    if kind == "tap":
        link = Link(gateway_side(layout, spec.id), GUEST_INTERFACE, addresses.GUEST_MAC)
        namespaces.create(link.namespace, ROUTER_SYSCTLS, _make_tap)
    else:
        link = Link(guest_side(layout, spec.id), "eth0", addresses.GUEST_MAC)
        namespaces.create(link.namespace, _CONTAINER_SYSCTLS, namespaces.raise_loopback)
    threading.Thread(target=_wire_early, args=(layout, spec.id), name="wire").start()
    return link


def for_guest(machine_id: str, *, private_network: bool) -> dict[str, object]:
    """What the agent must know of its link."""
    own = [f"{addresses.GUEST_V4}/{addresses.PREFIX_V4}", f"{addresses.GUEST_V6}/{addresses.PREFIX_V6}"]
    if private_network:
        own.append(f"{addresses.private_address(machine_id)}/128")
    gateways = [addresses.GATEWAY_V4, addresses.GATEWAY_V6]
    return {"addresses": own, "gateways": gateways, "name_server": addresses.GATEWAY_V4}


def resolver_file(place: Path) -> Path:
    """A new file in `place`, to be mounted on /etc/resolv.conf in a container whose agent cannot write there."""
    path = place / "resolv.conf"
    path.write_text(f"nameserver {addresses.GATEWAY_V4}\n")
    path.chmod(0o644)
    return path


def open_tap(link: Link) -> int:
    """A descriptor for QEMU's `-netdev tap,fd=`, with which QEMU needs no network of its own. The caller closes it."""
    return namespaces.inside(link.namespace, _attach_tap)


def wire(layout: Layout, machine_id: str) -> None:
    """Give the link its addresses and rules, unless it has them."""
    done = folder(layout, machine_id) / "wired"
    outer, inner = gateway_side(layout, machine_id), guest_side(layout, machine_id)
    with namespaces.locked(folder(layout, machine_id)):
        if done.exists():
            return
        pair = []
        if namespaces.exists(inner):
            if namespaces.exists(outer):  # half made
                namespaces.ip(outer, f"link delete {GUEST_INTERFACE}", may_fail=True)
            namespaces.create(outer, ROUTER_SYSCTLS)
            pair = [f"link add {GUEST_INTERFACE} type veth peer eth0 address {addresses.GUEST_MAC} netns {inner}"]
        _load_rules(layout, machine_id, offline=False)
        namespaces.ip(
            outer,
            *pair,
            f"link set {GUEST_INTERFACE} address {addresses.GATEWAY_MAC}",
            *_addressed(GUEST_INTERFACE, addresses.GATEWAY_V4, addresses.GATEWAY_V6),
        )
        if pair:
            routes = (f"route replace default via {via}" for via in (addresses.GATEWAY_V4, addresses.GATEWAY_V6))
            namespaces.ip(inner, *_addressed("eth0", addresses.GUEST_V4, addresses.GUEST_V6), *routes)
        done.touch()


def configure(layout: Layout, machine_id: str, *, offline: bool, private_network: str) -> None:
    """Bring the link's rules and private network up to date, changing only what differs from the last call."""
    inner = guest_side(layout, machine_id)
    try:
        wire(layout, machine_id)
        with namespaces.locked(folder(layout, machine_id)):
            _load_rules(layout, machine_id, offline=offline)
            container = inner if namespaces.exists(inner) else None
            if private_network:
                private.join(layout, machine_id, private_network, gateway_side(layout, machine_id), container)
            else:
                private.leave(layout, machine_id, container)
    except FileNotFoundError:
        raise MachineError("The workspace's network link is gone. Stop the workspace and start it again.") from None


def down(layout: Layout, machine_id: str) -> None:
    with suppress(FileNotFoundError), namespaces.locked(folder(layout, machine_id)):
        private.leave(layout, machine_id)
        namespaces.remove(gateway_side(layout, machine_id))
        namespaces.remove(guest_side(layout, machine_id))
        store.remove(folder(layout, machine_id))


def _wire_early(layout: Layout, machine_id: str) -> None:
    with suppress(MachineError, FileNotFoundError):  # whoever needs the link calls `wire` again, and gets the reason
        wire(layout, machine_id)


def _load_rules(layout: Layout, machine_id: str, *, offline: bool) -> None:
    rules = ruleset.render(Perimeter.from_environment(), addresses.private_address(machine_id), offline=offline)
    loaded = folder(layout, machine_id) / "rules.nft"
    if not loaded.exists() or loaded.read_text() != rules:
        loaded.unlink(missing_ok=True)
        namespaces.inside(gateway_side(layout, machine_id), lambda: shell.run("nft", "-f", "-", stdin=rules))
        loaded.write_text(rules)


def _addressed(interface: str, v4: str, v6: str) -> list[str]:
    return [
        f"link set {interface} up",
        f"address replace {v4}/{addresses.PREFIX_V4} dev {interface}",
        f"address replace {v6}/{addresses.PREFIX_V6} dev {interface} nodad",
    ]


def _attach_tap() -> int:
    with Path("/dev/net/tun").open("r+b", buffering=0) as tun:
        fcntl.ioctl(tun, _TUNSETIFF, struct.pack("16sH22x", GUEST_INTERFACE.encode(), _TAP_FLAGS))
        fcntl.ioctl(tun, _TUNSETPERSIST, 1)
        return os.dup(tun.fileno())


def _make_tap() -> None:
    os.close(_attach_tap())
