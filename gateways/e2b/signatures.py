"""File URLs that E2B's SDKs sign themselves.

Such a URL names neither its key nor, on Roost's own origin, its sandbox, so the only way to check it is to try tokens.
Anyone can send one. So the tokens to try are bounded in number, are kept in memory, and each costs one block of a hash.
"""

import base64
import hashlib
import hmac
import threading
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from django.db.models import Case, F, Q, QuerySet, When, Window
from django.db.models.functions import RowNumber

from accounts import callers
from accounts.callers import Caller
from common.errors import Unauthenticated
from common.prepared import Prepared
from gateways.e2b import tokens
from gateways.e2b.models import Grant
from workspaces.lifecycle.states import GONE, State

MAX_TRIED = 5000
"""With more grants than this, each team keeps its share: those of running sandboxes first, and of those the newest."""
MAX_TRIED_FOR_A_SANDBOX = 100

_NEWEST = 32
_FRESH_S = 10
_AWAKE = Q(sandbox__workspace__wanted=State.RUNNING) | Q(sandbox__auto_resume=True)
_MAX_EXPIRY_DIGITS = 20


class _Candidate(NamedTuple):
    grant_id: int
    sandbox_id: UUID
    key_id: UUID
    token: bytes


@lru_cache(2 * MAX_TRIED)
def _candidate(grant_id: int, sandbox_id: UUID, key_id: UUID) -> _Candidate:
    return _Candidate(grant_id, sandbox_id, key_id, tokens.issue("envd", sandbox_id, key_id).encode())


def _read(grants: QuerySet[Grant]) -> list[_Candidate]:
    return [_candidate(*row) for row in grants.values_list("pk", "sandbox", "key")]


def _live() -> QuerySet[Grant]:
    return Grant.objects.filter(key__revoked_at=None).exclude(sandbox__workspace__state__in=GONE)


@Prepared
def _newest() -> QuerySet[Grant, tuple[int, UUID, UUID]]:
    return Grant.objects.order_by("-pk").values_list("pk", "sandbox", "key")[:_NEWEST]


class _Candidates:
    """All tokens worth trying. The newest are read each time, and the rest when they are stale."""

    def __init__(self) -> None:
        self._reading = threading.Lock()
        self._held: list[_Candidate] = []
        self._last_id, self._stale_at = 0, 0.0

    def all(self) -> list[_Candidate]:
        newest = [_candidate(*row) for row in _newest.all()]
        with self._reading:
            has_gap = len(newest) == _NEWEST and newest[-1].grant_id > self._last_id
            if newest and (has_gap or time.monotonic() > self._stale_at):
                order = [Case(When(_AWAKE, then=0), default=1), F("pk").desc()]
                rank = Window(RowNumber(), partition_by="key__team", order_by=order)
                self._held = _read(_live().alias(rank=rank).order_by("rank")[:MAX_TRIED])
                self._last_id, self._stale_at = newest[0].grant_id, time.monotonic() + _FRESH_S
            return newest + self._held


_candidates = _Candidates()


def signer(query: Mapping[str, str], operation: str, sandbox_id: UUID | None) -> tuple[Caller, UUID]:
    """Check a file URL's signature, and return who signed it and for which sandbox."""
    expiry = query.get("signature_expiration", "")
    usable = _live().filter(Q(sandbox=sandbox_id) if sandbox_id else _AWAKE)
    found = None
    if (digest := _digest_in(query["signature"])) and len(expiry) <= _MAX_EXPIRY_DIGITS:
        candidates = _read(usable.order_by("-pk")[:MAX_TRIED_FOR_A_SANDBOX]) if sandbox_id else _candidates.all()
        before = f"{query.get('path', '')}:{operation}:{query.get('username', '')}:"
        found = _match(candidates, before, expiry and f":{expiry}", digest)
    if not (found and usable.filter(pk=found.grant_id).exists()):
        raise Unauthenticated("The signature fits no running sandbox.")
    if expiry and not (expiry.isdecimal() and int(expiry) >= time.time()):
        raise Unauthenticated("signature is already expired")  # clients compare these words
    return callers.from_key(found.key_id), found.sandbox_id


def _digest_in(signature: str) -> bytes:
    """Return the SHA-256 that a signature holds, or nothing if it is not of that form."""
    try:
        digest = base64.b64decode(signature.replace(" ", "+").removeprefix("v1_") + "=", validate=True)
    except ValueError:
        return b""
    return digest if signature.startswith("v1_") and len(digest) == hashlib.sha256().digest_size else b""


def _match(candidates: Iterable[_Candidate], before: str, after: str, digest: bytes) -> _Candidate | None:
    """Find the token that gives the digest between these two texts. What comes before it is hashed only once."""
    begun, ending = hashlib.sha256(before.encode()), after.encode()
    for candidate in candidates:
        tried = begun.copy()
        tried.update(candidate.token + ending)
        if hmac.compare_digest(tried.digest(), digest):
            return candidate
    return None
