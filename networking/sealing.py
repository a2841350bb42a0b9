"""Encryption at rest, under a key derived from ROOST_SECRET_KEY, which is not in the database."""

import os
from contextlib import suppress

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings
from django.utils.crypto import salted_hmac

_FORMAT = b"\x01"
_NONCE_BYTES = 12


def seal(value: str, purpose: str) -> bytes:
    """Encrypt a value. It decrypts only for the same `purpose`, so copying it to another row gives nothing."""
    nonce = os.urandom(_NONCE_BYTES)
    return _FORMAT + nonce + _cipher(settings.SECRET_KEY).encrypt(nonce, value.encode(), _FORMAT + purpose.encode())


def unseal(sealed: bytes | memoryview, purpose: str) -> str | None:
    """Decrypt a value, or return None if no key of this installation can."""
    version, nonce, body = bytes(sealed[:1]), sealed[1 : 1 + _NONCE_BYTES], sealed[1 + _NONCE_BYTES :]
    for key in (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS):
        with suppress(InvalidTag):
            return _cipher(key).decrypt(nonce, body, version + purpose.encode()).decode()
    return None


def _cipher(key: str | bytes) -> AESGCM:
    return AESGCM(salted_hmac("roost.sealing", "AES-256-GCM", key, algorithm="sha256").digest())
