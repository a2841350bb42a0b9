"""This host's place among others: joining, the installation's settings, and the peer gateway."""

import asyncio
import json
import os
import socket
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from machines import archive
from machines.layout import FORMAT, Layout
from machines.network import authority
from machines.peers import gateway, tls
from machines.peers.tokens import Token
from roost.host import databases, environment, release, services, users
from roost.host.errors import HostError
from roost.host.supervisor import Supervisor

_DATABASES = {"DATABASE_URL": ("postgres", databases.postgres_url), "REDIS_URL": ("redis", databases.redis_url)}
_SOCKETS = {"postgres": ".s.PGSQL.5432", "redis": "redis.sock", "archive": "archive.sock"}
_OF_ONE_HOST = (
    *("ROOST_DATA_DIR", "ROOST_CACHE_DIR", "ROOST_DEBIAN_MIRROR", "ROOST_HOST_NAME", "ROOST_JOIN_TOKEN"),
    *("ROOST_LISTEN", "ROOST_PORT", "ROOST_SSH_PORT", "ROOST_DOOR"),
)


@dataclass(frozen=True)
class Membership:
    """This host's identity among others, kept in `secrets/cluster.json`. A host that has always been alone has none."""

    identity: str
    """Its key and its certificate."""
    address: str
    id: str = ""
    name: str = ""
    first: dict[str, str] | None = None
    """The id, address and certificate of the first host, unless this is it."""

    @classmethod
    def read(cls, layout: Layout) -> "Membership | None":
        if not _file(layout).exists():
            return None
        return cls(**{name: value for name, value in json.loads(_file(layout).read_text()).items() if name != "format"})

    def write(self, layout: Layout) -> "Membership":
        environment.write_private(_file(layout), json.dumps(asdict(self) | {"format": FORMAT}))
        return self


def has_joined(layout: Layout) -> bool:
    return bool((membership := Membership.read(layout)) and membership.first)


def leave(layout: Layout) -> None:
    """Make a first host one that is alone, until it is next given an address."""
    _file(layout).unlink(missing_ok=True)


def set_gateway_address(layout: Layout, address: str) -> None:
    """Record where the peer gateway listens.

    It is remembered, since a start without it would cut the other hosts off.
    """
    _require_free(address)
    known = Membership.read(layout) or Membership(_new_identity(), address)
    replace(known, address=address).write(layout)


def join(layout: Layout, token: Token, name: str, address: str | None) -> None:
    """Join the first host with a token. This is safe to repeat. A revoked host comes back as itself, with a new key."""
    known = Membership.read(layout)
    if environment.client_file(layout).exists():
        raise HostError(f"{layout.data_dir} holds a Roost of its own. Choose another folder with --data-dir.")
    if known and known.first and tls.fingerprint(known.first["certificate"]) == token.fingerprint and _is_member(known):
        return
    address = address or (known.address if known else tls.address_of(_own_address(token.address), tls.DEFAULT_PORT))
    _require_free(address)
    # Kept before it is shown, so that an answer that gets lost can be asked for again.
    draft = layout.secrets / "joining.pem"
    if not draft.exists():
        environment.write_private(draft, _new_identity())
    identity, former_id = draft.read_text(), known.id if known and known.first else None
    application = {"secret": token.secret, "name": name, "certificate": authority.certificate(identity)}
    reply = _ask(token.address, token.fingerprint, application | {"address": address, "former_id": former_id})
    first = reply["first"] | {"address": token.address}
    Membership(identity, address, str(UUID(reply["id"])), reply["name"], first).write(layout)
    draft.unlink()


def shared_settings(layout: Layout) -> dict[str, str]:
    """Fetch the installation's settings from the first host; on that host, return none.

    They are asked for at each start, and are not kept in the data folder.
    """
    membership = Membership.read(layout)
    if not membership or not membership.first:
        return {}
    reply = _ask_first(membership)
    settings = reply["settings"] | {"ROOST_HOST_NAME": membership.name, "ROOST_JOINED": "1"}
    for name in [name for name in settings if name.startswith("AWS_")]:  # for root's processes alone
        os.environ.setdefault(name, settings.pop(name))
    if "archive" in reply["services"]:
        settings["ROOST_ARCHIVE_URL"] = f"unix://{_socket(layout, 'archive')}"
    return settings


def start_peer_gateway(layout: Layout, supervisor: Supervisor, settings: dict[str, str]) -> None:
    """Start the peer gateway, if this host has a membership.

    On the first host, call it after the database is ready. On the others it is the way to the database.
    """
    if (membership := Membership.read(layout)) is None:
        return
    users.folder(layout.peer_socket("any").parent, users.PEER_GATEWAY, 0o750)
    private = {service: name for name, (service, url) in _DATABASES.items() if settings[name] == url(layout)}
    sockets = {service: str(_socket(layout, service)) for service in private}
    archive_url = settings.get("ROOST_ARCHIVE_URL") or str(layout.data_dir / "archive")
    if urlsplit(archive_url).scheme != "s3":
        sockets["archive"] = str(_socket(layout, "archive"))
    users.folder(_socket(layout, "archive").parent, users.PEER_GATEWAY if membership.first else users.DATABASE, 0o750)
    if isinstance(folder := archive.bucket(archive_url), archive.Folder):
        supervisor.start(services.archive(folder.root, _socket(layout, "archive")))
    shared = {
        name: value
        for name, value in (settings | environment.inherited("AWS_")).items()
        if name.startswith(("ROOST_", "AWS_")) and name not in _OF_ONE_HOST and not name.endswith("_FILE")
    }
    external = sorted(_DATABASES.keys() - private.values())
    supervisor.start(
        services.peer_gateway(
            settings, asdict(membership) | {"sockets": sockets, "shared": shared, "external": external}
        )
    )
    supervisor.wait_until("door", lambda: _listens(membership.address))


def _is_member(membership: Membership) -> bool:
    try:
        _ask_first(membership)
    except _Refused as refusal:
        if refusal.code == "revoked":
            return False
        raise
    return True


class _Refused(HostError):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def _ask_first(membership: Membership) -> dict[str, Any]:
    assert membership.first
    expected = tls.fingerprint(membership.first["certificate"])
    return _ask(membership.first["address"], expected, {"address": membership.address}, membership.identity)


def _ask(address: str, expected: str, question: dict[str, Any], identity: str = "") -> dict[str, Any]:
    question |= {"version": release.version(), "has": [name for name in _DATABASES if environment.operator(name)]}
    try:
        reply = asyncio.run(gateway.ask(address, expected, question, identity))
    except OSError as error:
        raise HostError(f"Cannot reach the first host at {address}: {error or 'it does not answer'}.") from None
    if "code" in reply:
        raise _Refused(reply["code"], reply["message"])
    return reply


def _own_address(first: str) -> str:
    """The address from which this machine reaches the first host. A datagram socket finds it without sending."""
    try:
        family, _, _, _, target = socket.getaddrinfo(*tls.split(first), type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(target)
            return probe.getsockname()[0]
    except OSError as error:
        raise HostError(f"Cannot reach the first host at {first}: {error.strerror}.") from None


def _require_free(address: str) -> None:
    try:
        family, _, _, _, local = socket.getaddrinfo(*tls.split(address), type=socket.SOCK_STREAM)[0]
        socket.create_server(local, family=family).close()
    except OSError as error:
        raise HostError(f"Cannot listen on {address}: {error.strerror}. Choose another with --door.") from None


def _listens(address: str) -> bool:
    try:
        socket.create_connection(tls.split(address), timeout=5).close()
    except OSError:
        return False
    return True


def _new_identity() -> str:
    return authority.create("Roost host")


def _socket(layout: Layout, service: str) -> Path:
    return databases.socket_folder(layout) / _SOCKETS[service]


def _file(layout: Layout) -> Path:
    return layout.secrets / "cluster.json"
