"""A small internet made of network namespaces. Nothing in it has a route to the real one."""

import contextlib
import socket
import tempfile
import threading
from pathlib import Path

import dns.message
import dns.rcode
import dns.rrset
from dns.rdatatype import RdataType

from machines import linux
from machines.artifacts import images, system
from machines.network import authority, namespaces
from tests.networking.sites import Site
from tests.support import scratch
from tests.support.stack import Stack

# All are addresses for documentation, which Roost counts as internal. The operator of this world opens OPENED.
OPENED = "203.0.113.0/24 2001:db8:1::/48"
ROOST_HOST = "203.0.113.1"
NAME_SERVER, ALLOWED, OTHER, INTERNAL = "203.0.113.53", "203.0.113.10", "203.0.113.20", "198.51.100.10"
ALLOWED_V6, OTHER_V6, INTERNAL_V6 = "2001:db8:1::10", "2001:db8:1::20", "2001:db8:2::10"
NAMES = {
    **dict.fromkeys(["allowed.test", "api.allowed.test", "forged.allowed.test", "neighbour.test"], ALLOWED),
    "six.allowed.test": ALLOWED_V6,
    "other.test": OTHER,
    "internal.allowed.test": INTERNAL,
    "internal6.allowed.test": INTERNAL_V6,
    "roost.allowed.test": ROOST_HOST,
}
_ALL_PROTOCOLS, _IP_KINDS = 3, (0x0800, 0x86DD)


class Host:
    """A namespace on a link of its own to Roost's host."""

    def __init__(self, world, name, v4, v6=None):
        self.addresses = {address for address in (v4, v6) if address}
        self.namespace = world.folder / name
        self._undo = world.undo
        namespaces.create(self.namespace, namespaces.SYSCTLS, namespaces.raise_loopback)
        self._undo.callback(namespaces.remove, self.namespace)
        namespaces.ip(
            world.namespace,
            f"link add {name} up type veth peer eth0 netns {self.namespace}",
            f"address add fe80::1/64 dev {name} nodad",
            *(f"route add {address} dev {name}" for address in self.addresses),
        )
        namespaces.ip(
            self.namespace,
            "link set eth0 up",
            *(f"address add {address} dev eth0 {'nodad' * (':' in address)}" for address in self.addresses),
            "route add default dev eth0",
            "route add default via fe80::1 dev eth0",
        )

    def open(self, make):
        return self._undo.enter_context(namespaces.inside(self.namespace, make))

    def listen(self, port):
        return self.open(lambda: socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True))

    def watch(self):
        """Returns a function that lists the IP packets that have come to this host since it was last called."""
        capture = self.open(lambda: socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_ALL_PROTOCOLS)))
        capture.setblocking(False)

        def arrivals():
            packets = []
            with contextlib.suppress(BlockingIOError):
                while True:
                    packet, (_, kind, direction, *_) = capture.recvfrom(200)
                    neighbour_discovery = kind == 0x86DD and packet[6] == 58 and packet[40] in (135, 136)
                    if kind in _IP_KINDS and direction == socket.PACKET_HOST and not neighbour_discovery:
                        packets.append(packet)
            return packets

        return arrivals


class NameServer:
    def __init__(self, host):
        self.asked = []
        self._socket = host.open(lambda: socket.socket(type=socket.SOCK_DGRAM))
        self._socket.bind((NAME_SERVER, 53))
        self._socket.settimeout(0.5)
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        while self._socket.fileno() >= 0:
            with contextlib.suppress(OSError):
                packet, sender = self._socket.recvfrom(1500)
                self._socket.sendto(self._answer(dns.message.from_wire(packet)).to_wire(), sender)

    def _answer(self, query):
        response, (question,) = dns.message.make_response(query), query.question
        self.asked.append(name := question.name.to_text(omit_final_dot=True))
        if not (address := NAMES.get(name)):
            response.set_rcode(dns.rcode.NXDOMAIN)
        elif question.rdtype == (RdataType.AAAA if ":" in address else RdataType.A):
            response.answer.append(dns.rrset.from_text(question.name, 0, "IN", question.rdtype, address))
        return response


class World:
    """`with World() as world:` moves the calling thread, and all that it starts, onto Roost's host in that world."""

    def __enter__(self):
        with contextlib.ExitStack() as self.undo:
            self._build()
            self.undo = self.undo.pop_all()
        return self

    def __exit__(self, *_):
        self.undo.close()

    def _build(self):
        self.folder = Path(self.undo.enter_context(tempfile.TemporaryDirectory(prefix="roost-world-", dir="/var/tmp")))
        self.folder.chmod(0o755)  # the proxy reads `certificate`
        self.namespace = self.folder / "roost"
        namespaces.create(self.namespace, namespaces.SYSCTLS, namespaces.raise_loopback)
        self.undo.callback(namespaces.remove, self.namespace)
        namespaces.ip(self.namespace, f"address add {ROOST_HOST} dev lo", "address add 2001:db8:1::1 dev lo")

        signer = authority.create()
        self.certificate = self.folder / "ca.crt"
        self.certificate.write_text(authority.certificate(signer))
        self.certificate.chmod(0o644)
        self.files = self.folder / "files"
        self.files.mkdir()
        tls = authority.server_context(signer, *(name for name in NAMES if not name.startswith("forged.")))

        self.dns = NameServer(Host(self, "dns", NAME_SERVER))
        self.allowed = Site(Host(self, "allowed", ALLOWED, ALLOWED_V6), tls, self.files, self.undo)
        self.other = Site(Host(self, "other", OTHER, OTHER_V6), tls, self.files, self.undo)
        self.internal = Site(Host(self, "internal", INTERNAL, INTERNAL_V6), tls, self.files, self.undo)

        outside = self.undo.enter_context(Path("/proc/thread-self/ns/net").open("rb"))  # noqa: SIM115
        linux.setns(self.namespace, linux.CLONE_NEWNET)
        self.undo.callback(linux.setns, Path(f"/proc/self/fd/{outside.fileno()}"), linux.CLONE_NEWNET)

    def settings(self):
        """What the operator of this world sets."""
        no_proxy = {name: "" for lower in ("http_proxy", "https_proxy", "no_proxy") for name in (lower, lower.upper())}
        trust = {"SSL_CERT_FILE": str(self.certificate)}
        return no_proxy | trust | {"ROOST_EGRESS_OPEN": OPENED, "ROOST_EGRESS_DNS": NAME_SERVER}

    def stack(self):
        return Stack(self.settings())


def build_images():
    """Before entering a world, from which no package mirror can be reached."""
    layout = scratch.new_layout()
    system.build(layout)
    images.builtin_images(layout)
