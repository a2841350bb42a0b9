"""How root instructs the proxy. The proxy keeps everything in memory, so after a restart it must be told again.

A connection to the control socket carries one byte, which may bring descriptors, then a line of JSON each way.
"""

import json
import socket
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from machines.errors import PlatformFault
from machines.layout import Layout
from machines.network import addresses, links, namespaces, refusals, ruleset
from machines.network.policy import Policy

MAX_LINE_BYTES = 32 * 2**20
_TIMEOUT_S = 20
_RESTART_WAIT_S = 10


class ProxyDown(PlatformFault):
    """The egress proxy is not running. Guests have no way out until it is back."""


def control_socket(layout: Layout) -> Path:
    return layout.egress / "control"


def stream_socket(layout: Layout, machine_id: str) -> Path:
    """Where the relay brings the `egress` streams of a guest with no interface."""
    return layout.egress / f"{machine_id}.sock"


def serve(layout: Layout, machine_id: str, policy: Policy, *, interface: bool) -> None:
    """Put a policy into force, on open connections too. One caller per machine at a time."""
    link = None
    if interface:
        links.configure(layout, machine_id, offline=policy.mode == "none", private_network=policy.private_network)
        link = links.gateway_side(layout, machine_id).stat().st_ino
    request = {"op": "serve", "id": machine_id, "policy": asdict(policy), "link": link}
    if not _ask(layout, request)["listening"]:
        with ExitStack() as opened:
            sockets = namespaces.inside(links.gateway_side(layout, machine_id), lambda: _listen(opened))
            _ask(layout, request, sockets)


def drop(layout: Layout, machine_id: str) -> None:
    """Close a machine's connections and forget its secrets."""
    with suppress(PlatformFault):  # a proxy that is down has forgotten it, and a stalled one reads this when it goes on
        _ask(layout, {"op": "drop", "id": machine_id})


def is_serving(layout: Layout, machine_id: str) -> bool:
    """Whether the proxy still has the machine's policy, which it has not if it has restarted since `serve`."""
    return bool(_ask(layout, {"op": "is_serving", "id": machine_id})["serving"])


def collect(layout: Layout) -> tuple[dict[str, str], list[dict[str, Any]]]:
    """The mode of each machine that the proxy serves, and what it has logged since the last call."""
    reply = _ask(layout, {"op": "collect"})
    return reply["serving"], reply["log"]


@contextmanager
def serve_job(layout: Layout, policy: Policy, listeners: Sequence[socket.socket]) -> Iterator[Callable[[], list[str]]]:
    """Have the proxy serve a job's two listeners. Yields a function that ends this and says what was refused."""

    def end() -> list[str]:
        return [str(message) for message in _exchange(proxy, {})["refusals"]]

    with _connected(layout, _RESTART_WAIT_S) as proxy:  # the job is served until this closes
        _exchange(proxy, {"op": "serve_job", "id": f"job-{uuid.uuid4()}", "policy": asdict(policy)}, listeners)
        yield end


def _listen(opened: ExitStack) -> list[socket.socket]:
    """Open the proxy's sockets in a gateway namespace. Root does this, since the proxy cannot enter one."""
    tcp = opened.enter_context(ruleset.listen_for_diverted())
    dns_tcp = opened.enter_context(socket.create_server((addresses.GATEWAY_V4, ruleset.DNS_PORT)))
    dns_udp = opened.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    dns_udp.bind((addresses.GATEWAY_V4, ruleset.DNS_PORT))
    return [tcp, dns_tcp, dns_udp, opened.enter_context(refusals.subscribe())]


def _ask(layout: Layout, request: dict[str, Any], sockets: Sequence[socket.socket] = ()) -> dict[str, Any]:
    with _connected(layout) as proxy:
        return _exchange(proxy, request, sockets)


def _connected(layout: Layout, wait_s: float = 0) -> socket.socket:
    deadline = time.monotonic() + wait_s
    while True:
        proxy = socket.socket(socket.AF_UNIX)
        proxy.settimeout(_TIMEOUT_S)
        try:
            proxy.connect(str(control_socket(layout)))
            return proxy
        except BlockingIOError:
            proxy.close()
            raise PlatformFault("The egress proxy takes no more instructions.") from None
        except OSError as error:
            proxy.close()
            if time.monotonic() >= deadline:
                raise ProxyDown(f"The egress proxy is not running. See {layout.logs / 'egress.log'}.") from error
        time.sleep(0.1)


def _exchange(proxy: socket.socket, request: dict[str, Any], sockets: Sequence[socket.socket] = ()) -> dict[str, Any]:
    try:
        socket.send_fds(proxy, [b"\n"], [each.fileno() for each in sockets])
        proxy.sendall(json.dumps(request).encode() + b"\n")
        with proxy.makefile("rb") as replies:
            return dict(json.loads(replies.readline(MAX_LINE_BYTES)))
    except TimeoutError:
        # Not ProxyDown: it may still be carrying traffic under the old policy.
        raise PlatformFault(f"The egress proxy did not answer within {_TIMEOUT_S} s.") from None
    except (OSError, ValueError) as error:
        raise ProxyDown("The egress proxy stopped before it answered.") from error
