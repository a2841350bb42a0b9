"""Which Roost to talk to, and its REST API."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import click

from guest.filesystem import drafts
from roost.client.output import plain

if TYPE_CHECKING:
    import httpx

FORMAT = 1
_CONNECT_TIMEOUT_S = 15
_COMPLETION_TIMEOUT_S = 3

Json = dict[str, Any]


class Refused(click.ClickException):
    def __init__(self, message: str, code: str) -> None:
        super().__init__(plain(message))
        self.code = code

    def show(self, file: Any = None) -> None:
        click.echo(f"roost: {self.message}", err=True)


def login_file() -> Path:
    return Path(click.get_app_dir("roost")) / "login.json"


def route(*parts: object) -> str:
    """Names may hold any character."""
    return "".join(f"/{quote(str(part), safe='').replace('.', '%2E')}" for part in parts)


class Server:
    def __init__(self, url: str, api_key: str) -> None:
        self.url, self.api_key = url.strip().rstrip("/"), api_key.strip()
        if not _is_web_address(self.url):
            raise Refused(f"{url!r} is not an address such as https://roost.example.com.", "bad_url")
        if not (self.api_key and self.api_key.isascii() and self.api_key.isprintable()):
            raise Refused("That is not an API key. Create one on the dashboard's API keys page.", "unauthenticated")

    @classmethod
    def current(cls) -> "Server":
        """The environment wins over the saved login. A saved key goes only to the address that it was saved for."""
        url, api_key = os.environ.get("ROOST_URL", ""), os.environ.get("ROOST_API_KEY", "")
        if not (url and api_key):
            saved = _saved()
            url = url or saved.get("url", "")
            api_key = api_key or (saved.get("api_key", "") if url.rstrip("/") == saved.get("url") else "")
        if not (url and api_key):
            advice = f"Run `roost login {url or 'URL'}`, or set ROOST_URL and ROOST_API_KEY."
            raise Refused(f"You are not logged in. {advice}", "unauthenticated")
        return cls(url, api_key)

    def save(self) -> None:
        login_file().parent.mkdir(parents=True, exist_ok=True)
        saved = {"format": FORMAT, "url": self.url, "api_key": self.api_key}
        with closing(drafts.Draft(str(login_file()), 0o600)) as draft:
            drafts.write_all(draft.descriptor, json.dumps(saved).encode())
            draft.commit()

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.api_key}"}

    @cached_property
    def _http(self) -> "httpx.Client":
        import httpx

        timeout = httpx.Timeout(None, connect=_CONNECT_TIMEOUT_S)  # the server has a deadline for all that it does
        return httpx.Client(base_url=f"{self.url}/api/v1", headers=self.headers, timeout=timeout)

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator["httpx.Response"]:
        import httpx

        options["params"] = given(**options.get("params", {}))
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response)
                yield response
        except httpx.HTTPError as error:
            raise self.unreachable(error) from None

    def call(self, method: str, path: str, body: Json | None = None, **options: Any) -> Json:
        with self.stream(method, path, json=body, **options) as response:
            try:
                return json.loads(response.read() or "{}")
            except ValueError:
                raise self._refusal(response) from None

    def items(self, path: str, **params: Any) -> list[Json]:
        found, cursor = [], None
        while True:
            page = self.call("GET", path, params={**params, "limit": 1000, "cursor": cursor})
            found += page["items"]
            if not (cursor := page["next_cursor"]):
                return found

    def unreachable(self, cause: object) -> Refused:
        return Refused(f"The connection to {self.url} failed: {cause}", "unreachable")

    def _refusal(self, response: "httpx.Response") -> Refused:
        with suppress(ValueError, KeyError, TypeError):
            return Refused(response.json()["message"], response.json()["code"])
        moved = f" It leads to {response.headers['location']}." if "location" in response.headers else ""
        return Refused(f"{self.url} answered {response.status_code}, and not as Roost does.{moved}", "bad_reply")


def given(**values: Any) -> Json:
    """Without the options that were left out, so that the server's defaults hold."""
    return {name: value for name, value in values.items() if value not in (None, (), [], {})}


def names_in(collection: str, suffix: str = "") -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Shell completion, which must stay quick and silent."""

    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        with suppress(Refused):
            page = Server.current().call("GET", collection, params={"limit": 1000}, timeout=_COMPLETION_TIMEOUT_S)
            return [item["name"] + suffix for item in page["items"] if item["name"].startswith(typed)]
        return []

    return complete


def _is_web_address(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    return False


def _saved() -> dict[str, str]:
    try:
        saved = json.loads(login_file().read_bytes())
        if saved["format"] == FORMAT:
            return {name: str(saved[name]) for name in ("url", "api_key")}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise Refused(f"{login_file()} is damaged, or from a newer Roost. Run `roost login` again.", "bad_login")
