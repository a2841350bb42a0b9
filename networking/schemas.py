"""Bodies and replies of the networking API."""

from datetime import datetime
from typing import Annotated

from ninja import Schema
from pydantic import AfterValidator, Field, SecretStr, StringConstraints

from common.api import Input
from machines.network import policy
from machines.network.policy import Mode

MAX_RULES = 1000
MAX_SECRETS = 100


def _unique(entries: list[str]) -> list[str]:
    return list(dict.fromkeys(entries))


def _rules(entries: list[str]) -> list[str]:
    return _unique([policy.rule(entry) for entry in entries if entry.strip("\ufeff \t\r\n")])


def _domains(entries: list[str]) -> list[str]:
    for entry in entries:
        if "/" in entry:
            raise ValueError(f"{entry} is an address. A secret is bound to names, which a certificate can prove.")
        if entry.startswith("*.") and entry.count(".") == 1:
            raise ValueError(f"{entry} would give the secret to anyone who registers such a domain.")
    return entries


Entry = Annotated[str, StringConstraints(max_length=300)]
Rules = Annotated[list[Entry], Field(max_length=MAX_RULES), AfterValidator(_rules)]
Slug = Annotated[
    str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,59}$")
]
Variable = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,99}$")]
SecretValue = Annotated[SecretStr, Field(min_length=1, max_length=16384)]


class NetworkIn(Input):
    """Changes to network settings. What is left out stays as it is. A list replaces the one before it."""

    mode: Mode | None = None
    allow: Rules | None = Field(None, description="Domains, `*.domains`, addresses and CIDRs")
    deny: Rules | None = Field(None, description="The same forms")
    lists: Annotated[list[Slug], Field(max_length=20), AfterValidator(_unique)] | None = Field(
        None, description="Named lists, whose entries are allowed too"
    )
    secrets: Annotated[list[Variable], Field(max_length=MAX_SECRETS), AfterValidator(_unique)] | None = Field(
        None, description="Names of the team's secrets"
    )
    private_network: Annotated[str, StringConstraints(to_lower=True, pattern=r"^[A-Za-z0-9_-]{0,60}$")] | None = Field(
        None, description="Any name. The empty string leaves the network"
    )


class NetworkOut(Schema):
    mode: Mode
    allow: list[str]
    deny: list[str] = []
    lists: list[str] = []
    secrets: list[str] = []
    private_network: str = ""
    mode_in_force: Mode = Field(description="More closed than `mode` if the team's plan has changed since")
    private_address: str | None


class AllowIn(Input):
    host: Annotated[Entry, AfterValidator(policy.rule)]


class ListIn(Input):
    description: str = Field("", max_length=200)
    entries: Rules


class NewList(ListIn):
    name: Slug


class ListOut(Schema):
    name: str
    description: str
    entries: list[str]


class SecretPatch(Input):
    value: SecretValue | None = None
    domains: Annotated[Rules, Field(max_length=50), AfterValidator(_domains)] | None = Field(
        None, description="With none, guests get the value itself. A change needs `value` too"
    )
    allow_http: bool | None = Field(None, description="Also send it over plain HTTP, where others can read it")
    all_workspaces: bool | None = Field(None, description="Give it also to workspaces that do not ask for it")


class SecretIn(SecretPatch):
    name: Variable
    value: SecretValue


class SecretOut(Schema):
    name: str
    domains: list[str]
    allow_http: bool
    all_workspaces: bool
    usable: bool = Field(description="False if it was encrypted under a key that this Roost no longer has")
    created_at: datetime
    updated_at: datetime


class ConnectionOut(Schema):
    host: str
    port: int
    protocol: str
    allowed: bool
    reason: str
    explanation: str
    count: int
    first_at: datetime
    last_at: datetime
