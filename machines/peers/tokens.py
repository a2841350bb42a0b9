"""A join token says where the first host is and how to know it, so a machine that joins needs nothing else."""

import base64
from dataclasses import dataclass

from machines.peers import tls

_PREFIX = "roost-join-1-"


@dataclass(frozen=True)
class Token:
    address: str
    fingerprint: str
    secret: str

    def __str__(self) -> str:
        packed = base64.urlsafe_b64encode(f"{self.address} {self.fingerprint} {self.secret} end".encode())
        return _PREFIX + packed.decode().rstrip("=")

    @classmethod
    def parse(cls, text: str) -> "Token":
        """Read a token, or raise ValueError. White space from copying and pasting does no harm."""
        packed = "".join(text.split()).removeprefix(_PREFIX)
        address, fingerprint, secret, end = base64.urlsafe_b64decode(packed + "==").decode().split()
        if end != "end":
            raise ValueError("it is cut short")
        tls.split(address)
        return cls(address, fingerprint, secret)
