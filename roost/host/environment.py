"""Settings for Roost's processes, and `client.env` for its clients."""

import json
import os
import secrets
import shlex
from pathlib import Path

from environ import FileAwareMapping

from common import client_env
from machines.layout import Layout
from roost.host import databases
from roost.host.errors import HostError

INHERITED = ("SSL_CERT_FILE", "SSL_CERT_DIR", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_WITHHELD = ("ROOST_API_KEY", "ROOST_BACKUP_PASSWORD")


def operator(name: str) -> str:
    """What the operator set in NAME, or in the file that NAME_FILE names."""
    return FileAwareMapping().get(name, "").strip()


def inherited(prefix: str) -> dict[str, str]:
    """The part of the operator's environment that an unprivileged process may see."""
    names = [name for name in os.environ if name.startswith(prefix) or name.upper() in INHERITED]
    return {name: os.environ[name] for name in names if name not in _WITHHELD}


def for_django(layout: Layout, url: str) -> dict[str, str]:
    settings = inherited("ROOST_") | {
        "DJANGO_SETTINGS_MODULE": "roost.settings",
        "ROOST_DATA_DIR": str(layout.data_dir),
        "ROOST_URL": url,
        "ROOST_HOST_NAME": operator("ROOST_HOST_NAME") or "local",  # also for commands run from another shell
        "ROOST_SECRET_KEY": operator("ROOST_SECRET_KEY") or _secret_key(layout),
        "DATABASE_URL": operator("DATABASE_URL") or databases.postgres_url(layout),
        "REDIS_URL": operator("REDIS_URL") or databases.redis_url(layout),
    }
    settings.pop("ROOST_SECRET_KEY_FILE", None)  # only root may be able to read it
    return settings


def announce(layout: Layout, settings: dict[str, str]) -> None:
    """Write down the settings in use.

    Commands that an operator runs beside `roost up` read them, since that shell lacks its variables.
    """
    write_private(_announced(layout), json.dumps(inherited("AWS_") | settings))


def in_use(layout: Layout) -> dict[str, str]:
    """The settings of the running Roost."""
    if not _announced(layout).exists():
        raise HostError(f"Roost is not running on {layout.data_dir}. Give the --data-dir of `roost up`.")
    return json.loads(_announced(layout).read_text())


def withdraw(layout: Layout) -> None:
    _announced(layout).unlink(missing_ok=True)


def _announced(layout: Layout) -> Path:
    return layout.sockets / "settings.json"


def _secret_key(layout: Layout) -> str:
    path = layout.secrets / "secret_key"
    if not path.exists():
        write_private(path, secrets.token_urlsafe(48))
    return path.read_text().strip()


def client_file(layout: Layout) -> Path:
    return layout.data_dir / "client.env"


def read_client(layout: Layout) -> dict[str, str]:
    """The variables in `client.env`, or none before the first start."""
    if not client_file(layout).exists():
        return {}
    words = shlex.split(client_file(layout).read_text(), comments=True)
    return dict(word.split("=", 1) for word in words if "=" in word)


def write_client(layout: Layout, url: str, api_key: str) -> None:
    write_private(client_file(layout), client_env.text(url, api_key))
    if "SUDO_UID" in os.environ:  # whoever ran `sudo roost up` wants to source it
        os.chown(client_file(layout), int(os.environ["SUDO_UID"]), -1)


def write_private(path: Path, text: str) -> None:
    """Write a file that only its owner can read, durably, and whole or not at all."""
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
