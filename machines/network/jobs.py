"""Runs a jailed host program, such as an image pull, whose only way out is the egress proxy."""

import os
import socket
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from machines import jail, shell
from machines.errors import MachineError
from machines.layout import Layout
from machines.network import control, namespaces, ruleset
from machines.network.policy import Policy

_SYSTEM_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"


class Blocked(MachineError):
    """The program failed, and the proxy had refused it a connection."""


def run(
    layout: Layout, policy: Policy, *argv: str | int | Path, readable: Mapping[str, Path] | None = None, **options: Any
) -> str:
    """Like `jail.run`, with the proxy variables set and the host's certificate authorities trusted."""
    files = {_SYSTEM_AUTHORITIES: Path(os.environ.get("SSL_CERT_FILE", _SYSTEM_AUTHORITIES))}
    files |= {"/etc/hosts": Path("/etc/hosts"), **(readable or {})}
    url = "http://{}:{}".format(*ruleset.JOB_PROXY)
    env = dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), url) | options.pop("env", {})
    with ExitStack() as opened:
        namespace, listeners = namespaces.inside_new(lambda: _prepare(opened))
        refusals = opened.enter_context(control.serve_job(layout, policy, listeners))
        try:
            return jail.run(*argv, readable=files, env=env, network=namespace, **options)
        except MachineError as error:
            if refused := refusals():
                raise Blocked(refused[0]) from error
            raise


def _prepare(opened: ExitStack) -> tuple[Path, list[socket.socket]]:
    """Set up a job's new namespace, and return its path and the proxy's listeners.

    Only descriptors hold the namespace, so a crash leaves nothing behind.
    """
    held = opened.enter_context(Path("/proc/thread-self/ns/net").open("rb"))  # noqa: SIM115
    namespaces.raise_loopback()
    shell.run("nft", "-f", "-", stdin=ruleset.JOB)
    proxy = opened.enter_context(socket.create_server(ruleset.JOB_PROXY))
    diverted = opened.enter_context(ruleset.listen_for_diverted())
    return Path(f"/proc/{os.getpid()}/fd/{held.fileno()}"), [proxy, diverted]
