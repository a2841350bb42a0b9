"""E2B's network settings as Roost's."""

from typing import Any

from pydantic import Field

from accounts.callers import Caller
from billing import limits
from gateways.conventions import Body
from gateways.e2b.wire import Unsupported
from networking.schemas import NetworkIn

_EVERYTHING = "0.0.0.0/0"


class Egress(Body):
    allow_out: list[str] | None = None
    deny_out: list[str] | None = None
    rules: dict[str, Any] | None = None
    egress_proxy: dict[str, Any] | None = None
    dns_servers: list[str] | None = None


class Network(Egress):
    allow_public_traffic: bool | None = None
    mask_request_host: str | None = Field(None, pattern=r"^[A-Za-z0-9._:${}-]{1,255}$")
    https_ports: list[int] | None = None


def translate(caller: Caller, wanted: Egress, internet: bool | None) -> NetworkIn:
    """Convert E2B's settings. What cannot be enforced is refused, never dropped."""
    for name in ("rules", "egress_proxy", "dns_servers", "https_ports"):
        if getattr(wanted, name, None):
            raise Unsupported(f"the network setting {name}")
    allow, deny = wanted.allow_out or [], wanted.deny_out or []
    if internet is False or _EVERYTHING in deny:
        return NetworkIn(mode="allowlist" if allow else "none", allow=allow, deny=[])
    return NetworkIn(mode=limits.of(caller.team.id).network_mode, allow=allow, deny=deny)
