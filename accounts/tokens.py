"""Random secrets, of which only a digest is stored."""

import hashlib
import secrets


def generate() -> str:
    return secrets.token_urlsafe(32)


def digest(token: str) -> str:
    """Hash a token for storage. A fast hash is enough for 256 random bits, and lets one indexed query find the row."""
    return "sha256:" + hashlib.sha256(token.encode(errors="replace")).hexdigest()
