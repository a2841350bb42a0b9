"""Choosing a host and a runtime for something new."""

from dataclasses import dataclass

from accounts.callers import Caller
from billing import limits
from common.errors import Conflict, Forbidden, Invalid
from machines.disks import GIB
from machines.runtimes.table import DEFAULT_ISOLATIONS, ISOLATIONS
from workspaces.hosts import placement
from workspaces.models import Host, Image, Workspace

DEFAULT_DISK_GIB = 10


@dataclass(frozen=True)
class Offer:
    host: Host
    runtime: str
    isolation: str
    detail: str
    refusal: str
    """Why the caller cannot have it; empty if they can."""


def offers(caller: Caller, host: Host | None = None) -> list[Offer]:
    """List what a host offers the caller: every runtime, the default first."""
    host = host or placement.best(placement.Need(), or_closed=True)
    forbidden, allowed = limits.forbidden_isolations(), limits.of(caller.team.id)

    def offer(runtime: str, available: bool, isolation: str, detail: str, **_: object) -> Offer:
        refusal = ""
        if not available:
            refusal = f"This host cannot run {runtime}. {detail}"
        elif isolation in forbidden:
            refusal = _forbidden(isolation)
        elif not allowed.allows_runtime(runtime):
            refusal = f"Your team's plan does not allow the {runtime} runtime."
        elif not allowed.allows_isolation(isolation):
            refusal = _not_allowed(isolation)
        return Offer(host, runtime, isolation, detail, refusal)

    found = [offer(name, **facts) for name, facts in host.runtimes.items()]
    return sorted(found, key=lambda each: (bool(each.refusal), ISOLATIONS[each.isolation].rank))


def choose(caller: Caller, runtime: str | None, host: Host | None = None, family: str = "") -> Offer:
    """Pick the named runtime or the default, or raise why the caller cannot have it.

    `family` is that of the volumes that the workspace is to have.
    """
    found = offers(caller, host)
    usable = ", ".join(offer.runtime for offer in found if not offer.refusal) or "none"
    if runtime is None:
        defaults = [offer for offer in found if not offer.refusal and offer.isolation in DEFAULT_ISOLATIONS]
        if not defaults:
            why = " ".join(offer.refusal for offer in found if offer.isolation in DEFAULT_ISOLATIONS)
            raise Conflict(f"runtime: name one, as none is strong enough to be the default. {why} Usable: {usable}.")
        fitting = (offer for offer in defaults if offer.host.capabilities(offer.runtime).volume_family == family)
        return next(fitting, defaults[0])
    [offer] = (each for each in found if each.runtime == runtime)
    if not offer.host.runtimes[runtime]["available"]:
        raise Invalid(f"runtime: {offer.refusal} Usable: {usable}.", code="runtime_unavailable")
    if offer.refusal:
        raise Forbidden(f"runtime: {offer.refusal} Usable: {usable}.", code="runtime_forbidden")
    return offer


def require_allowed(workspace: Workspace) -> None:
    if workspace.isolation in limits.forbidden_isolations():
        raise Forbidden(_forbidden(workspace.isolation), code="runtime_forbidden")
    if refusal := downgrade_refusal(workspace):
        raise Forbidden(refusal, code="runtime_forbidden")


def downgrade_refusal(workspace: Workspace) -> str:
    """Say why the workspace may not start with the isolation that its host now offers, or nothing."""
    offered = workspace.host.runtimes.get(workspace.runtime, {}).get("isolation", workspace.isolation)
    if offered == workspace.isolation or limits.of(workspace.team_id).allows_isolation(offered):
        return ""
    return f"Its host no longer offers {workspace.isolation} isolation. {_not_allowed(offered)}"


def disk_gib(image: Image, wanted: int | None) -> int:
    least = -(-image.size_bytes // GIB)
    if wanted is None:
        return max(DEFAULT_DISK_GIB, 2 * least)
    if wanted < least:
        raise Invalid(f"disk_gib: the image {image} needs at least {least}.", code="impossible_size")
    return wanted


def _forbidden(isolation: str) -> str:
    return f"A Roost admin has forbidden {isolation} isolation."


def _not_allowed(isolation: str) -> str:
    return f"Your team gets {isolation} isolation only if a Roost admin allows it, since it is unfit for hostile code."
