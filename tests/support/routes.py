"""Every route that the product has, found by looking, and a team that owns one of everything that a route can name.

A route with a new kind of parameter fails the tests that walk these until `furnish` makes such a thing.
"""

import re
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from django.urls import get_resolver

from roost.api import api
from terminals import routing

MARK = "hush"
"""In the name of all that the furnished team owns."""

ROWS = """
    from datetime import date
    from billing.models import Invoice
    from workspaces.models import Host, Image, ImageBuild

    theirs = dict(team_id={team_id!r}, name={name!r}, host=Host.objects.get())
    Image.objects.create(**theirs, key="none")
    print(ImageBuild.objects.create(**theirs, state="failed").id)
    print(Invoice.objects.create(
        serial=900_000 + Invoice.objects.count(), team_id={team_id!r}, month=date(2020, 1, 1), issuer="Roost",
        team_name={name!r}, lines=[], credited=0, total=0,
    ).id)
"""
"""What would take minutes, or a month, to come by through the API."""


@dataclass(frozen=True)
class Route:
    pattern: str
    method: str = "GET"
    operation: dict | None = None

    def __str__(self):
        return f"{self.method} {self.pattern}"

    @property
    def kinds(self):
        """What each parameter names: the word before it, unless it is a port or that word is a parameter too."""
        words = self.pattern.split("/")
        return [
            word.strip("{}") if word == "{port}" or words[at - 1].startswith("{") else words[at - 1]
            for at, word in enumerate(words)
            if word.startswith("{")
        ]

    def path(self, things):
        unknown = set(self.kinds) - things.keys()
        assert not unknown, f"{self}: add {unknown} to furnish() in {__file__}"
        return re.sub(r"\{\w+\}", "{}", self.pattern).format(*(things[kind] for kind in self.kinds))


def _patterns(entries, prefix="/"):
    for entry in entries:
        if hasattr(entry, "url_patterns"):
            yield from _patterns(entry.url_patterns, prefix + str(entry.pattern))
        else:
            yield re.sub(r"\(\?P<(\w+)>[^)]*\)|<(?:\w+:)?(\w+)>", r"{\1\2}", prefix + str(entry.pattern))


def pages():
    """All that is served over HTTP and is not an operation of an API."""
    documented = {route.pattern for route in operations()}
    found = dict.fromkeys(_patterns(get_resolver().url_patterns))
    return [Route(each) for each in found if each not in documented and not each.startswith("/daytona/")]


def operations(of=api):
    schema = of.get_openapi_schema()
    return [
        Route(path, method.upper(), spec | {"components": schema["components"]["schemas"]})
        for path, methods in schema["paths"].items()
        for method, spec in methods.items()
    ]


def sockets():
    return [Route(pattern) for pattern in _patterns(routing.urlpatterns)]


def furnish(stack, team, workspace):
    """Ids by kind. `workspace` must be the team's."""

    def made(path, **body):
        response = team.api.post(path, json=body)
        assert response.is_success, response.text
        return response.json()["id"]

    public_key = Ed25519PrivateKey.generate().public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    inside = f"/workspaces/{workspace['id']}"
    assert team.api.patch("/team", json={"name": f"{MARK}-team"}).is_success
    assert team.api.post("/secrets", json={"name": f"{MARK}_secret", "value": "value"}).is_success
    build, invoice = stack.python(ROWS.format(team_id=team.team_id, name=f"{MARK}-made")).split()
    link = made(f"{inside}/previews", port=8000)
    return {
        "workspaces": workspace["id"],
        "volumes": made("/volumes", name=f"{MARK}-volume", size_gib=1),
        "snapshots": made(f"{inside}/snapshots", name=f"{MARK}-snapshot"),
        "leases": made(f"{inside}/leases", reason=MARK),
        "shares": made(f"{inside}/shares"),
        "keys": made("/keys", name=f"{MARK}-key"),
        "ssh-keys": made("/ssh-keys", name=f"{MARK}-ssh", public_key=public_key.decode()),
        "invitations": made("/team/invitations", email=f"{MARK}@example.com"),
        "budgets": made("/budgets", amount="1000"),
        "members": team.api.get("/me").json()["user"]["id"],
        "invoices": invoice,
        "images": f"{MARK}-made",
        **dict.fromkeys(["image-builds", "builds"], build),
        "uploads": made("/uploads"),
        "previews": link,
        "links": link,
        "secrets": f"{MARK}_secret",
        # These are looked up inside a workspace, so only its id guards them.
        **dict.fromkeys(["commands", "contexts", "sessions", "terminals", "services"], "main"),
        "port": 8000,
        # Daytona's words.
        **dict.fromkeys(["sandbox", "toolbox"], workspace["id"]),
    }
