"""Where a port is served: PORT-ID under the wildcard in ROOST_PREVIEW_URL."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings
from django.http.request import split_domain_port

_LABEL = re.compile(r"([1-9][0-9]{0,4})-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")


class Address(NamedTuple):
    workspace_id: UUID
    port: int

    @property
    def origin(self) -> str:
        return settings.ROOST_PREVIEW_URL.replace("*", f"{self.port}-{self.workspace_id}")


def is_secure() -> bool:
    return settings.ROOST_PREVIEW_URL.startswith("https:")


def is_preview(host: str) -> bool:
    """Whether a Host header is under the wildcard, where nothing but previews may be served."""
    name = split_domain_port(host)[0]
    return name.endswith(_suffix()) and name not in settings.ALLOWED_HOSTS


def address_of(host: str) -> Address | None:
    name = split_domain_port(host)[0]
    found = _LABEL.fullmatch(name.removesuffix(_suffix())) if name.endswith(_suffix()) else None
    return Address(UUID(found[2]), int(found[1])) if found and int(found[1]) < 2**16 else None


def _suffix() -> str:
    return str(urlsplit(settings.ROOST_PREVIEW_URL).hostname).removeprefix("*")
