"""The tokens that E2B's SDKs use in place of the API key. Each names the key that asked for it, and ends with it."""

import base64
import hashlib
import hmac
import time
from collections.abc import Mapping
from typing import Literal
from uuid import UUID

from django.db.models import Q
from django.utils.crypto import constant_time_compare, salted_hmac

from accounts import callers
from accounts.callers import Caller
from common.errors import Unauthenticated
from gateways.e2b.models import Grant
from workspaces.lifecycle.states import GONE, State

Purpose = Literal["envd", "traffic", "volume", "upload"]


def issue(purpose: Purpose, subject: object, key_id: UUID) -> str:
    proof = salted_hmac(f"e2b.1.{purpose}", f"{subject}:{key_id}", algorithm="sha256").hexdigest()
    return key_id.hex + proof[:40]


def issue_to(caller: Caller, purpose: Purpose, subject: object) -> str:
    assert caller.key, "E2B's routes take nothing but API keys"
    return issue(purpose, subject, caller.key.id)


def holder(purpose: Purpose, subject: object, token: str) -> Caller:
    try:
        key_id = UUID(token[:32])
    except ValueError:
        key_id = None
    if key_id is None or not constant_time_compare(token, issue(purpose, subject, key_id)):
        raise Unauthenticated("The access token is missing, or is for something else. Connect again to get one.")
    return callers.from_key(key_id)


def signer(query: Mapping[str, str], operation: str, sandbox_id: UUID | None) -> tuple[Caller, UUID]:
    """Check a file URL's signature, and return who signed it and for which sandbox."""
    expiry = query.get("signature_expiration", "")
    awake = Q(sandbox__workspace__wanted=State.RUNNING) | Q(sandbox__auto_resume=True)
    grants = Grant.objects.filter(Q(sandbox=sandbox_id) if sandbox_id else awake)
    for sandbox_id, key_id in grants.exclude(sandbox__workspace__state__in=GONE).values_list("sandbox", "key"):
        assert sandbox_id
        parts = [query.get("path", ""), operation, query.get("username", ""), issue("envd", sandbox_id, key_id)]
        digest = hashlib.sha256(":".join([*parts, expiry] if expiry else parts).encode()).digest()
        expected = b"v1_" + base64.b64encode(digest).rstrip(b"=")
        if hmac.compare_digest(expected, query["signature"].replace(" ", "+").encode()):
            if expiry and not (expiry.isdecimal() and int(expiry[:20]) >= time.time()):
                raise Unauthenticated("signature is already expired")  # clients compare these words
            return callers.from_key(key_id), sandbox_id
    raise Unauthenticated("The signature fits no running sandbox.")
