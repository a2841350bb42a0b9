"""File URLs that the SDK signs itself.

Each API key is given a signing key of its own, so a URL acts as the key that made it, and ends when that is revoked.
"""

import base64
import hmac
import time
from uuid import UUID, uuid4

from django.utils.crypto import constant_time_compare, salted_hmac

from accounts import callers
from accounts.callers import Caller
from common.errors import Unauthenticated
from gateways.daytona import sandboxes
from gateways.daytona.models import Sandbox

MAX_SIGNERS = 100
"""A URL does not name its key, so it is tried against this many: those that were last given one for its sandbox."""
_MAX_PATH_CHARACTERS = 4096


def key_for(caller: Caller, reference: str, *, rotate: bool = False) -> str:
    assert caller.key
    workspace = sandboxes.workspace(caller, reference, "use")
    sandbox = sandboxes.stored(workspace, **{"signing_salt": uuid4()} if rotate else {})
    sandbox.signers.add(caller.key)
    return _key(sandbox, caller.key.id)


def signer(sandbox_id: UUID, method: str, path: str, expires: int, signature: str) -> Caller:
    sandbox = Sandbox.objects.filter(pk=sandbox_id).first()
    if sandbox and len(path) <= _MAX_PATH_CHARACTERS and (expires == 0 or expires >= time.time()):
        signed = f"v1:files:{method}:{path}:{expires}".encode()
        signers = Sandbox.signers.through.objects.filter(sandbox=sandbox, apikey__revoked_at=None).order_by("-pk")
        for key_id in signers.values_list("apikey", flat=True)[:MAX_SIGNERS]:
            digest = hmac.digest(_key(sandbox, key_id).encode(), signed, "sha256")
            if constant_time_compare(signature, b"v1_" + base64.urlsafe_b64encode(digest).rstrip(b"=")):
                return callers.from_key(key_id)
    raise Unauthenticated("This URL has expired, or its signature is wrong. Make a new one.", code="invalid_signature")


def _key(sandbox: Sandbox, key_id: UUID) -> str:
    return salted_hmac("daytona.files", f"{sandbox.signing_salt}{key_id}", algorithm="sha256").hexdigest()
