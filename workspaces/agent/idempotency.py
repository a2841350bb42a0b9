"""Idempotency keys for work inside a guest. The agent keeps them, beside the work that they name."""

import hashlib
import secrets


def id_for(key: str | None) -> str:
    """The same key gives the same id."""
    return digest(key) if key else secrets.token_hex(12)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
