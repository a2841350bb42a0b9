"""Idempotency keys for work inside a guest. The agent keeps them, beside the work that they name."""

import hashlib
import secrets


def id_for(key: str | None) -> str:
    """Derive an id from an idempotency key, or make a random one if there is no key."""
    return digest(key) if key else secrets.token_hex(12)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
