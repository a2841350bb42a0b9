"""A team's secrets, and the authority with which the proxy delivers bound ones. No caller gets a value back."""

from django.db import transaction
from django.db.models import QuerySet

from accounts import audit, teams
from accounts.callers import Caller
from common.errors import Conflict, Invalid
from common.lookup import found
from machines.network import authority
from networking import sealing
from networking.models import Authority, Secret
from networking.schemas import MAX_SECRETS, SecretIn, SecretPatch
from networking.signals import secret_changed

MAX_VARIABLE_BYTES = 128 * 2**10
"""Of all of a team's unbound secrets together, which must fit into one environment."""
_AUTHORITY = "egress authority"


def visible(caller: Caller) -> QuerySet[Secret]:
    caller.require("read")
    return caller.team.secrets.all()


@transaction.atomic
def create(caller: Caller, wanted: SecretIn) -> Secret:
    caller.require("manage")
    teams.lock(caller.team)
    if caller.team.secrets.filter(name=wanted.name).exists():
        raise Conflict(f"name: the team has a secret {wanted.name} already. Change that one.", code="name_taken")
    if caller.team.secrets.count() >= MAX_SECRETS:
        raise Conflict(f"The team has {MAX_SECRETS} secrets. Delete some.", code="too_many_secrets")
    return _save(caller, Secret(team=caller.team, name=wanted.name), wanted, "secret.create")


@transaction.atomic
def change(caller: Caller, name: str, wanted: SecretPatch) -> Secret:
    caller.require("manage")
    teams.lock(caller.team)
    secret = found(caller.team.secrets, "secret", name=name)
    # Otherwise whoever manages secrets could read one, by binding it to a server of their own.
    if wanted.value is None and wanted.domains is not None and set(wanted.domains) != set(secret.domains):
        raise Invalid("value: give the value again to change the domains that it goes to.")
    return _save(caller, secret, wanted, "secret.change")


@transaction.atomic
def delete(caller: Caller, name: str) -> None:
    caller.require("manage")
    secret = found(caller.team.secrets, "secret", name=name)
    secret.delete()
    audit.record(caller, "secret.delete", name)
    secret_changed.send(Secret, team_id=secret.team_id, name=name, all_workspaces=secret.all_workspaces)


def signer() -> str:
    """Return the certificate authority's key and certificate. Nothing depends on a lost one, so it is replaced."""
    row = Authority.objects.first()
    if row and (bundle := sealing.unseal(row.sealed, _AUTHORITY)):
        return bundle
    sealed = sealing.seal(authority.create(), _AUTHORITY)
    if row:
        Authority.objects.filter(sealed=row.sealed).update(sealed=sealed)
    else:
        Authority.objects.get_or_create({"sealed": sealed}, id=1)
    return signer()


@transaction.atomic
def reseal() -> list[Secret]:
    """Encrypt everything under the current key. Returns the secrets that no key opens."""
    Authority.objects.update(sealed=sealing.seal(signer(), _AUTHORITY))
    lost = []
    for secret in Secret.objects.select_for_update():
        if (value := secret.unseal()) is None:
            lost.append(secret)
        else:
            secret.seal(value)
            secret.save(update_fields=["sealed"])
    return lost


def _save(caller: Caller, secret: Secret, wanted: SecretPatch, action: str) -> Secret:
    was_everywhere = secret.all_workspaces
    if wanted.all_workspaces is not None:
        secret.all_workspaces = wanted.all_workspaces
    if wanted.allow_http is not None:
        secret.allow_http = wanted.allow_http
    if wanted.value is not None:
        secret.domains = secret.domains if wanted.domains is None else wanted.domains
        value = wanted.value.get_secret_value()
        secret.seal(_fit_for_header(value) if secret.domains else _fit_for_environment(secret, value))
    secret.save()
    reach = {name: getattr(secret, name) for name in ("domains", "allow_http", "all_workspaces")}
    audit.record(caller, action, secret.name, **reach)
    everywhere = was_everywhere or secret.all_workspaces
    secret_changed.send(Secret, team_id=secret.team_id, name=secret.name, all_workspaces=everywhere)
    return secret


def _fit_for_header(value: str) -> str:
    value = value.removeprefix("\ufeff").strip()  # as read from a file
    if not value or not value.isprintable():
        raise Invalid("value: a bound secret goes into HTTP headers, so it must be one line of printable text.")
    return value


def _fit_for_environment(secret: Secret, value: str) -> str:
    others = secret.team.secrets.filter(domains=[]).exclude(pk=secret.pk).values_list("sealed", flat=True)
    if len(value.encode()) + sum(map(len, others)) > MAX_VARIABLE_BYTES:
        raise Invalid(f"value: a team's unbound secrets can hold {MAX_VARIABLE_BYTES // 2**10} KiB in all.")
    return value
