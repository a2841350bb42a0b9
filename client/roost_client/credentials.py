"""Which Roost to talk to, and with which key: from arguments, the environment or the saved login."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import click

from roost_client import local_files
from roost_client.errors import NotConfigured

FORMAT = 1


def login_file() -> Path:
    """Return where `roost login` keeps the key."""
    return Path(click.get_app_dir("roost")) / "login.json"


@dataclass(frozen=True)
class Credentials:
    url: str
    api_key: str = field(repr=False)

    @classmethod
    def checked(cls, url: str, api_key: str) -> "Credentials":
        """Tidy what a person typed, and refuse what could not be sent."""
        url, api_key = url.strip().rstrip("/"), api_key.strip()
        if not _is_web_address(url):
            raise NotConfigured(f"{url!r} is not an address such as https://roost.example.com.", code="bad_url")
        if not (api_key and api_key.isascii() and api_key.isprintable()):
            raise NotConfigured("That is not an API key. Create one on the dashboard's API keys page.", code="bad_key")
        return cls(url, api_key)

    @classmethod
    def find(cls, url: str | None = None, api_key: str | None = None) -> "Credentials":
        """Fill in what is not given. A saved key goes only to the address that it was saved for."""
        url = os.environ.get("ROOST_URL", "") if url is None else url
        api_key = os.environ.get("ROOST_API_KEY", "") if api_key is None else api_key
        if not (url and api_key):
            saved = _saved()
            url = url or saved.get("url", "")
            api_key = api_key or (saved.get("api_key", "") if url.rstrip("/") == saved.get("url") else "")
        if not (url and api_key):
            advice = f"Run `roost login {url or 'URL'}`, or set ROOST_URL and ROOST_API_KEY."
            raise NotConfigured(f"You are not logged in. {advice}")
        return cls.checked(url, api_key)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.api_key}"}

    def save(self) -> None:
        """Write the login file, for this user alone."""
        login_file().parent.mkdir(parents=True, exist_ok=True)
        saved = {"format": FORMAT, "url": self.url, "api_key": self.api_key}
        local_files.replace(login_file(), [json.dumps(saved).encode()], mode=0o600)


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
    raise NotConfigured(f"{login_file()} is damaged, or from a newer Roost. Run `roost login` again.", code="bad_login")
