"""Puts secrets into a request in place of their placeholders, and hides them again in the response."""

import base64
import binascii
from collections.abc import Iterable
from urllib.parse import quote

from machines.network.policy import BoundSecret

Headers = list[tuple[bytes, bytes]]

# With these a server would compress its body, in which a secret cannot be recognised.
_DISGUISING = (b"accept-encoding", b"te")


class Substitution:
    """Fills in the secrets of one request, and hides them in its response."""

    def __init__(self, secrets: Iterable[BoundSecret]) -> None:
        self._values = {secret.placeholder.encode(): secret.value.encode() for secret in secrets}
        self._sent: set[bytes] = set()
        self._held = b""

    def request(self, target: bytes, headers: Headers) -> tuple[bytes, Headers]:
        target = self._fill(target, in_url=True)
        headers = [(name, self._fill_header(name, value)) for name, value in headers]
        if self._sent:
            headers = [(name, value) for name, value in headers if name.lower() not in _DISGUISING]
            headers.append((b"Accept-Encoding", b"identity"))
        return target, headers

    @property
    def has_filled(self) -> bool:
        return bool(self._sent)

    def hide(self, data: bytes) -> bytes:
        """Mask the secrets that were sent. The length is kept, so that Content-Length stays true."""
        for form in sorted(self._sent, key=len, reverse=True):
            data = data.replace(form, b"*" * len(form))
        return data

    def hide_in_body(self, data: bytes) -> bytes:
        """Mask secrets in a piece of a body.

        An end that could be the start of one is held back, until more comes or `rest` is called.
        """
        if not self._sent:
            return data
        data = self.hide(self._held + data)
        first = max(0, len(data) - max(map(len, self._sent)))
        starts = (at for at in range(first, len(data)) if any(form.startswith(data[at:]) for form in self._sent))
        cut = next(starts, len(data))
        self._held = data[cut:]
        return data[:cut]

    def rest(self) -> bytes:
        return self._held

    def _fill(self, text: bytes, *, in_url: bool = False) -> bytes:
        for placeholder, value in self._values.items():
            if placeholder in text:
                form = quote(value, safe="").encode() if in_url else value
                text = text.replace(placeholder, form)
                self._sent |= {value, form}
        return text

    def _fill_header(self, name: bytes, value: bytes) -> bytes:
        scheme, _, encoded = value.partition(b" ")
        if name.lower() != b"authorization" or scheme.lower() != b"basic":
            return self._fill(value)
        try:
            login = base64.b64decode(encoded, validate=True)
        except binascii.Error:
            return self._fill(value)
        if (filled := self._fill(login)) != login:  # as git and pip send a token
            encoded = base64.b64encode(filled)
            self._sent.add(encoded)
        return b"%s %s" % (scheme, encoded)
