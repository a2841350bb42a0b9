"""The operator's password, and the keys that it unlocks.

A place has two random keys: one seals each blob with AES-256-GCM, and one names chunks with HMAC-SHA-256, so that a
name says nothing about the content. They are stored in the place, sealed with a key that scrypt derives from the
password.
"""

import codecs
import hmac
import os
import unicodedata
from pathlib import Path
from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from pydantic import BaseModel, Field

from roost.host.errors import HostError

MAX_PASSWORD_FILE_BYTES = 4096
_NONCE_BYTES = 12
_HEX = "^([0-9a-f]{2})+$"


class Plain:
    """Stands in for the keys of a place that has no password."""

    def name(self, digest: str) -> str:
        return digest

    def seal(self, label: str, data: bytes) -> bytes:
        return data

    def open(self, label: str, blob: bytes) -> bytes | None:
        return blob


class Keys(Plain):
    def __init__(self, secret: bytes) -> None:
        self._cipher, self._naming = AESGCM(secret[:32]), secret[32:]

    def name(self, digest: str) -> str:
        return hmac.new(self._naming, digest.encode(), "sha256").hexdigest()

    def seal(self, label: str, data: bytes) -> bytes:
        """Encrypt a blob. It opens only under the same label, so that none can be passed off as another."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, label.encode())

    def open(self, label: str, blob: bytes) -> bytes | None:
        try:
            return self._cipher.decrypt(blob[:_NONCE_BYTES], blob[_NONCE_BYTES:], label.encode())
        except (InvalidTag, ValueError):
            return None


class SealedKeys(BaseModel):
    scheme: Literal["scrypt-17-8-1/aes-256-gcm"] = "scrypt-17-8-1/aes-256-gcm"
    salt: str = Field(pattern=_HEX)
    keys: str = Field(pattern=_HEX)

    @classmethod
    def create(cls, password: str) -> "SealedKeys":
        salt = os.urandom(16)
        return cls(salt=salt.hex(), keys=_derive(password, salt).seal("keys", os.urandom(64)).hex())

    def unlock(self, password: str) -> Keys | None:
        """Return the keys, or None if the password is wrong."""
        secret = _derive(password, bytes.fromhex(self.salt)).open("keys", bytes.fromhex(self.keys))
        return Keys(secret) if secret else None


def read_password(file: Path | None) -> str:
    """Return the password in a file, or else in ROOST_BACKUP_PASSWORD, without the white space around it."""
    if file is None:
        return os.environ.get("ROOST_BACKUP_PASSWORD", "").strip()
    try:
        with file.open("rb") as opened:
            data = opened.read(MAX_PASSWORD_FILE_BYTES + 1)
        if len(data) > MAX_PASSWORD_FILE_BYTES:
            raise HostError(f"The password file {file} is larger than {MAX_PASSWORD_FILE_BYTES} bytes.")
        password = data.decode("utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except OSError as error:
        raise HostError(f"Cannot read the password file {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise HostError(f"The password file {file} is not UTF-8 text.") from None
    if not password.strip():
        raise HostError(f"The password file {file} is empty.")
    return password.strip()


def _derive(password: str, salt: bytes) -> Keys:
    typed = unicodedata.normalize("NFC", password).encode(errors="surrogateescape")
    return Keys(Scrypt(salt, length=64, n=2**17, r=8, p=1).derive(typed))
