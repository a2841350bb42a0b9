"""Fits a guest to the network that the host gives it."""

from contextlib import suppress

from guest import workspace
from guest.network import interface, names, proxy, trust
from guest.registry import at_setup, at_start, operation
from guest.stream import Stream
from guest.wire import Message

_applied: Message = {}
_variables: dict[str, str] = {}


@at_start
async def offer_proxy() -> None:
    if workspace.current.traits.offers_proxy:
        await proxy.listen()


@operation("network.configure")
async def configure(stream: Stream, hostname: str, link: Message | None = None, certificate: str = "") -> None:
    """Set up the guest's names, link or proxy, and trusted certificate.

    The host calls this before each `setup`. After most resumes nothing differs, and nothing is touched.
    """
    wanted = {"hostname": hostname, "link": link or {}, "certificate": certificate}
    if wanted == _applied:
        return
    _variables.clear()
    names.list_own_names(hostname)
    if not link:
        _variables.update(proxy.announce(hostname))
        if not _applied:
            proxy.configure_ssh()
    elif link != _applied.get("link"):
        names.use_name_server(link["name_server"])
        if workspace.current.traits.configures_interface:
            with suppress(OSError):  # the guest's root has renamed the card, or turned IPv6 off
                interface.configure(link, _applied.get("link", {}))
    if certificate:
        _variables.update(trust.install(certificate.encode()))
    _applied.update(wanted)


@at_setup
def add_variables(settings: Message) -> None:
    workspace.current.env = _variables | workspace.current.env
