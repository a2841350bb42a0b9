"""A request to a preview, split into what is meant for Roost and what the guest may see."""

import re
from urllib.parse import unquote, urlsplit

from django.conf import settings
from django.http.cookie import parse_cookie

from accounts import keys
from common.streams import Scope
from previews import origins
from previews.origins import Address
from previews.passes import TOKEN_PARAMETER
from previews.proxy.exchange import Headers, target

TOKEN_HEADER = "roost-preview-token"

_API_KEY = re.compile(rf"(?i:bearer) +({keys.PREFIX}\S+)")
_TOKEN_IN_URL = re.compile(rf"(?<=[?&]){TOKEN_PARAMETER}=[^&]*&?".encode())


def cookie_name() -> str:
    """Name the preview's cookie. Over HTTPS, the prefix stops another preview from planting it."""
    return "__Host-roost_preview" if origins.is_secure() else "roost_preview"


class Visit:
    def __init__(self, scope: Scope, address: Address) -> None:
        self.address = address
        self._headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        query = scope["query_string"].decode("latin-1").split("&")
        given = [part for part in query if part.startswith(f"{TOKEN_PARAMETER}=")]
        cookies = b"; ".join(value for name, value in scope["headers"] if name == b"cookie")
        api_key = _API_KEY.fullmatch(self._headers.get("authorization", ""))

        self.url_token = unquote(given[-1].partition("=")[2]) if given else ""
        self.header_token = self._headers.get(TOKEN_HEADER, "")
        self.cookie_token = parse_cookie(cookies.decode("latin-1")).get(cookie_name(), "")
        self.api_key = api_key[1] if api_key else ""
        self.for_guest = scope | {
            "query_string": "&".join(part for part in query if part not in given).encode("latin-1"),
            "headers": _without_credentials(scope["headers"]),
        }
        self.path = target(self.for_guest).decode("latin-1")
        self.opens_page = (
            scope.get("method") == "GET"
            and "text/html" in self._headers.get("accept", "")
            and self._headers.get("sec-fetch-dest", "document") == "document"
        )

    @property
    def made_by_another_site(self) -> bool:
        """Whether a page that is not this workspace's made the request.

        Previews share a domain, so a browser adds this one's cookie to what any other preview's page asks of it.
        """
        site = self._headers.get("sec-fetch-site")
        if self.opens_page or site in ("same-origin", "none") or not (site or "origin" in self._headers):
            return False
        try:
            source = urlsplit(self._headers.get("origin") or self._headers.get("referer", "")).netloc
        except ValueError:
            return True
        address = origins.address_of(source)
        return address is None or address.workspace_id != self.address.workspace_id


def for_browser(headers: Headers) -> Headers:
    """Filter a guest's reply headers, so that it sets cookies for its own origin alone, and none of Roost's."""
    kept = []
    for name, value in headers:
        if name == b"set-cookie":
            pair, *attributes = value.split(b";")
            if _is_ours(pair):
                continue
            value = b";".join([pair, *(each for each in attributes if _name_of(each).lower() != "domain")])
        kept.append((name, value))
    return kept


def _without_credentials(headers: Headers) -> Headers:
    kept = []
    for name, value in headers:
        if name == b"cookie":
            value = b";".join(pair for pair in value.split(b";") if not _is_ours(pair)).strip()
        elif name == b"referer":
            value = _TOKEN_IN_URL.sub(b"", value)
        ours = name == b"authorization" and _API_KEY.fullmatch(value.decode("latin-1"))
        emptied = name == b"cookie" and not value
        if not (ours or emptied or name in (TOKEN_HEADER.encode(), b"x-forwarded-host", b"x-forwarded-proto")):
            kept.append((name, value))
    scheme = b"https" if origins.is_secure() else b"http"
    return [*kept, (b"x-forwarded-host", dict(headers)[b"host"]), (b"x-forwarded-proto", scheme)]


def _name_of(pair: bytes) -> str:
    return pair.partition(b"=")[0].strip().decode("latin-1")


def _is_ours(pair: bytes) -> bool:
    return _name_of(pair) in (cookie_name(), settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME)
