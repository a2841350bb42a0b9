"""From the settings that a workspace stores to the policy that the proxy enforces."""

import logging
from collections.abc import Iterable
from ipaddress import ip_network
from typing import Any
from uuid import UUID

from accounts.callers import Caller
from billing import limits
from common.errors import Conflict, Forbidden, Invalid
from common.prepared import Prepared
from machines.network.egress.routes import REASONS
from machines.network.policy import MODES, BoundSecret, Mode, Policy
from networking import vault
from networking.models import NamedList, Secret
from networking.schemas import NetworkIn

Settings = dict[str, Any]
"""Always `mode` and `allow`; the other fields of `NetworkIn` where they are not empty."""

log = logging.getLogger(__name__)

_given_to_all = Prepared(lambda team_id: Secret.objects.filter(team_id=team_id, all_workspaces=True))


def clean(caller: Caller, wanted: NetworkIn | None, current: Settings | None) -> Settings:
    most_open = limits.of(caller.team.id).network_mode
    before = current or {"mode": most_open, "allow": []}
    changed = wanted.model_dump(exclude_none=True) if wanted else {}
    if not current and "mode" not in changed and (changed.get("allow") or changed.get("lists")):
        changed["mode"] = most_closed("allowlist", most_open)  # whoever lists what is allowed does not mean all
    after = {name: value for name, value in (before | changed).items() if value or name == "allow"}
    if after == before:
        return after
    caller.require("write")  # on the whole team: a key that a guest holds must not loosen that guest's own policy
    if after["mode"] != before["mode"] and after["mode"] != most_closed(after["mode"], most_open):
        message = f"The team's plan allows no network mode more open than {most_open}. Ask a Roost admin."
        raise Forbidden(message, code="network_mode_forbidden")
    for field, rows in (("lists", NamedList.objects), ("secrets", caller.team.secrets)):
        added = set(after.get(field, ())) - set(before.get(field, ()))
        if added and (unknown := added - set(rows.filter(name__in=added).values_list("name", flat=True))):
            raise Invalid(f"{field}: there is none named {', '.join(sorted(unknown))}.")
    return after


def mode_in_force(team_id: UUID, settings: Settings) -> Mode:
    most_open = limits.of(team_id).network_mode
    return most_closed(settings.get("mode", most_open), most_open)


def build(team_id: UUID, settings: Settings, hostname: str = "") -> tuple[Policy, dict[str, str]]:
    """Return a workspace's policy, and the environment variables that stand for its secrets."""
    secrets = _given_to_all.all(team_id)
    if names := settings.get("secrets"):
        secrets += Secret.objects.filter(team_id=team_id, name__in=names, all_workspaces=False)
    bound, variables = _open(secrets)
    private_network = settings.get("private_network")
    policy = Policy(
        mode_in_force(team_id, settings),
        allow=allowed(settings),
        deny=settings.get("deny", []),
        secrets=bound,
        authority=vault.signer() if bound else "",
        private_network=f"{team_id}/{private_network}" if private_network else "",
        hostname=hostname,
    )
    return policy, variables


def for_job(team_id: UUID, settings: Settings | None = None) -> Policy:
    """Return a policy without secrets for `machines.network.jobs`, by default that of the team's new workspaces."""
    settings = settings or {}
    return Policy(mode_in_force(team_id, settings), allowed(settings), settings.get("deny", []))


def require_effective(team_id: UUID, settings: Settings, rule: str) -> None:
    """Refuse an allow rule that would be stored and change nothing."""
    policy = for_job(team_id, settings)
    name, address = (None, ip_network(rule)[0]) if "/" in rule else (rule, None)
    if not policy.permits(name, address):
        raise Conflict(f"{rule} would stay closed. {REASONS[policy.refusal(name, address)]}", code="rule_overridden")


def allowed(settings: Settings) -> list[str]:
    lists = NamedList.objects.filter(name__in=settings["lists"]) if settings.get("lists") else ()
    return [*settings.get("allow", ()), *(entry for named in lists for entry in named.entries)]


def _open(secrets: Iterable[Secret]) -> tuple[list[BoundSecret], dict[str, str]]:
    bound, variables = [], {}
    for secret in secrets:
        if (value := secret.unseal()) is None:  # no reason to keep someone from their work
            log.error("secret %s of team %s was encrypted under another ROOST_SECRET_KEY", secret, secret.team_id)
        elif secret.domains:
            bound.append(BoundSecret(secret.placeholder, value, secret.domains, secret.allow_http))
            variables[secret.name] = secret.placeholder
        else:
            variables[secret.name] = value
    return bound, variables


def most_closed(*modes: str) -> Mode:
    return next(mode for mode in MODES if mode in modes)
