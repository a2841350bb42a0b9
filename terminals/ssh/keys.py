"""People's public keys, and the gateway's own."""

import base64
import hashlib
from uuid import UUID

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import dsa, ed25519, rsa
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac
from pydantic import AwareDatetime, BaseModel, Field

from accounts import keys as api_keys
from accounts.callers import Caller, why_key_ended, why_user_left
from accounts.models import ApiKey
from billing.locks import lock_named
from common.api import Input
from common.errors import Conflict, Invalid, NotFound, Unauthenticated
from common.lookup import found
from terminals.ssh.models import SshKey
from workspaces import access
from workspaces.models import Workspace

MIN_RSA_BITS = 2048
_ADVICE = "Paste the one line of a file such as ~/.ssh/id_ed25519.pub."


class SshKeyIn(Input):
    public_key: str = Field(max_length=8192, description="One line in OpenSSH's format")
    name: str = Field("", max_length=90, description="By default the key's comment")
    expires_at: AwareDatetime | None = None
    workspace_id: UUID | None = Field(None, description="Limits the key to this workspace")


class Gateway(BaseModel):
    host: str
    port: int
    host_key: str
    fingerprint: str


def fingerprint_of(public_data: bytes) -> str:
    return "SHA256:" + base64.b64encode(hashlib.sha256(public_data).digest()).decode().rstrip("=")


def host_key() -> ed25519.Ed25519PrivateKey:
    """Derive the gateway's key, so that it is the same on every host and after a restore, with nothing to back up."""
    return ed25519.Ed25519PrivateKey.from_private_bytes(salted_hmac("ssh-host-key", "1", algorithm="sha256").digest())


def gateway() -> Gateway | None:
    if not settings.ROOST_SSH_PORT:
        return None
    line = host_key().public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return Gateway(
        host=settings.ROOST_SSH_HOST,
        port=settings.ROOST_SSH_PORT,
        host_key=line.decode(),
        fingerprint=fingerprint_of(base64.b64decode(line.split()[1])),
    )


def _parse(text: str) -> tuple[str, bytes, str]:
    """Check a public key in OpenSSH's format, and return its type, its data and its comment."""
    if "PRIVATE KEY" in text:
        raise Invalid(f"public_key: that is a private key, which should never leave your machine. {_ADVICE}")
    lines = [line for line in map(str.strip, text.lstrip("\ufeff").splitlines()) if line and not line.startswith("#")]
    try:
        [line] = lines
        kind, encoded, *comment = line.split()
        data = base64.b64decode(encoded, validate=True)
        key = serialization.load_ssh_public_key(f"{kind} {encoded}".encode())
    except (ValueError, UnsupportedAlgorithm, NotImplementedError):
        raise Invalid(f"public_key: that is not one OpenSSH public key. {_ADVICE}") from None
    weak = isinstance(key, dsa.DSAPublicKey) or (isinstance(key, rsa.RSAPublicKey) and key.key_size < MIN_RSA_BITS)
    if weak or "-cert-" in kind:
        raise Invalid(f"public_key: give a plain Ed25519 or ECDSA key, or an RSA key of at least {MIN_RSA_BITS} bits.")
    return kind, data, " ".join(comment)


@transaction.atomic
def add(caller: Caller, wanted: SshKeyIn) -> SshKey:
    """Add a public key for the caller's team. This takes the same rights as making an API key."""
    kind, data, comment = _parse(wanted.public_key)
    fingerprint, name = fingerprint_of(data), (wanted.name.strip() or comment or kind)[:90]
    lock_named(fingerprint)
    for grant in _grants(fingerprint).exclude(expires_at__lte=timezone.now()):
        # Or a stranger could lead someone's `ssh dev@host` into a workspace of their own that is named dev.
        if grant.user_id != caller.user.pk:
            raise Conflict("public_key: another account has this key. Make a new one.", code="key_taken")
        if grant.team_id == caller.team.pk:
            raise Conflict("public_key: you have already added this key to this team.", code="already_exists")
    grant, _ = api_keys.create(
        caller, f"SSH: {name}", scopes=["use"], expires_at=wanted.expires_at, workspace_id=wanted.workspace_id
    )
    public_key = f"{kind} {base64.b64encode(data).decode()}"
    return SshKey.objects.create(grant=grant, name=name, public_key=public_key, fingerprint=fingerprint)


def visible(caller: Caller) -> QuerySet[SshKey]:
    return SshKey.objects.filter(grant__in=api_keys.visible(caller)).select_related("grant__user")


def remove(caller: Caller, key_id: UUID) -> None:
    api_keys.revoke(caller, found(visible(caller), "SSH key", pk=key_id).grant_id)


def _grants(fingerprint: str) -> QuerySet[ApiKey]:
    return ApiKey.objects.filter(ssh_key__fingerprint=fingerprint, revoked_at=None).select_related("user", "team")


def callers_of(fingerprint: str) -> list[Caller]:
    """Return a caller for each team in which the key is valid now."""
    callers = []
    for grant in _grants(fingerprint):
        role = grant.team.memberships.filter(user=grant.user).values_list("role", flat=True).first()
        if role and not (why_key_ended(grant) or why_user_left(grant.user, role)):
            callers.append(Caller(grant.user, grant.team, role, grant))
    return callers


def admit(fingerprint: str, reference: str) -> tuple[Caller, Workspace]:
    """Find the workspace with this id or name in any of a key's teams. The client must have proved it holds the key."""
    if not (callers := callers_of(fingerprint)):
        raise Unauthenticated("This SSH key was removed, or has expired.")
    matches = []
    for caller in callers:
        try:
            matches.append((caller, access.workspace(caller, reference)))
        except NotFound:
            continue
    if not matches:
        teams = ", ".join(caller.team.name for caller in callers)
        raise NotFound(f"This key reaches no workspace named {reference[:70]!r} in {teams}. Connect as WORKSPACE@host.")
    if len(matches) > 1:
        choices = ", ".join(f"{workspace.id} in {caller.team.name}" for caller, workspace in matches)
        raise Conflict(f"Several of your teams have a workspace of that name. Connect with its id: {choices}.")
    [(caller, workspace)] = matches
    caller.require("use", workspace.id)
    assert caller.key
    ApiKey.objects.filter(pk=caller.key.pk).update(last_used_at=timezone.now())
    return caller, workspace
