"""Who belongs: join tokens, admission and revocation."""

from datetime import datetime, timedelta
from typing import Annotated
from uuid import UUID

from cryptography import x509
from django.db import transaction
from django.utils import timezone
from pydantic import AfterValidator, BaseModel, Field

from accounts import audit, tokens
from accounts.callers import Caller
from billing.locks import lock_named
from common.errors import Conflict, Forbidden
from machines.peers import tls
from machines.peers.gateway import Peer
from machines.peers.tokens import Token
from workspaces.models import Host, JoinToken

TOKEN_LIFE_S, MAX_TOKEN_LIFE_S = 3600, 7 * 86400
MAX_HOSTS = 500


def _pem(text: str) -> str:
    x509.load_pem_x509_certificate(text.encode())
    return text


Address = Annotated[str, Field(max_length=300), AfterValidator(lambda text: tls.address_of(*tls.split(text)))]


class Application(BaseModel):
    secret: str
    name: str = Field(pattern="^[a-z0-9][a-z0-9.-]{0,62}$")
    address: Address
    certificate: Annotated[str, AfterValidator(_pem)]
    former_id: UUID | None = Field(None, description="Of a revoked host that still has its data")


@transaction.atomic
def invite(caller: Caller, life_s: int = TOKEN_LIFE_S) -> tuple[str, datetime]:
    """Make a join token. Returns it, which happens only now, with the time when it expires."""
    caller.require("admin")
    first = Host.objects.filter(joined=False).exclude(address="").first()
    if first is None:
        message = "Other hosts cannot reach this one. Start it with `roost up --door ADDRESS`, and ask again."
        raise Conflict(message, code="no_door")
    token = Token(first.address, tls.fingerprint(first.certificate), tokens.generate())
    expires_at = timezone.now() + timedelta(seconds=life_s)
    JoinToken.objects.create(digest=tokens.digest(token.secret), created_by=caller.user.email, expires_at=expires_at)
    audit.record_global(caller, "host.invite", "join token", life_s=life_s)
    return str(token), expires_at


@transaction.atomic
def admit(application: Application, version: str) -> Host:
    """Make a machine with a valid token a host.

    A refusal leaves the token unused. A machine that missed the answer gets the same one again.
    """
    lock_named("hosts")
    token = JoinToken.objects.filter(digest=tokens.digest(application.secret)).first()
    if token is None:
        raise Forbidden("This token is not known here. Make one on the admin's Hosts page.", code="unknown_token")
    if host := token.used_by:
        if host.certificate == application.certificate and not host.revoked_at:
            return host
        raise Forbidden(f"This token has been used, by the host {host}. Make a new one.", code="token_used")
    if token.expires_at <= timezone.now():
        raise Forbidden(f"This token expired at {token.expires_at:%F %R} UTC. Make a new one.", code="token_expired")

    host = _row_for(application)
    host.address, host.certificate, host.version = application.address, application.certificate, version
    host.revoked_at = None
    host.save()
    token.used_by = host
    token.save()
    audit.record(None, "host.join", host.name, address=host.address, invited_by=token.created_by)
    return host


@transaction.atomic
def revoke(caller: Caller, host: Host) -> Host:
    """Shut a host out. Its connections end within a second or two, and what it holds is lost until it joins again."""
    caller.require("admin")
    if not host.joined:
        raise Conflict(f"{host} is the first host, which the others depend on. Drain it instead.", code="first_host")
    if Host.objects.filter(pk=host.pk, revoked_at=None).update(revoked_at=timezone.now(), draining=False):
        audit.record_global(caller, "host.revoke", host.name)
    return Host.objects.get(pk=host.pk)


def roster(version: str) -> list[Peer]:
    """List the hosts for the peer gateways.

    A host of another version is kept from the database, whose tables it would misread.
    """
    rows = Host.objects.exclude(certificate="").defer("runtimes")
    return [
        Peer(str(row.id), row.address, row.certificate, not row.revoked_at and row.version == version, not row.lost_at)
        for row in rows
    ]


def _row_for(application: Application) -> Host:
    if application.former_id:
        if former := Host.objects.filter(pk=application.former_id, revoked_at__isnull=False).first():
            return former
        raise Conflict("This data folder belongs to another Roost, or to a host that is not revoked.", code="not_new")
    if Host.objects.filter(name=application.name).exists():
        raise Conflict(f"There is a host named {application.name}. Choose another with --name.", code="name_taken")
    if Host.objects.filter(revoked_at=None).count() >= MAX_HOSTS:
        raise Conflict(f"An installation has at most {MAX_HOSTS} hosts.", code="too_many_hosts")
    return Host(name=application.name, cpu=0, memory_mib=0, joined=True)
