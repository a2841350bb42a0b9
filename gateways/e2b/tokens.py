"""The tokens that E2B's SDKs use in place of the API key. Each names the key that asked for it, and ends with it."""

from typing import Literal
from uuid import UUID

from django.utils.crypto import constant_time_compare, salted_hmac

from accounts import callers
from accounts.callers import Caller
from common.errors import Unauthenticated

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
