"""A workspace's network settings, and how the worker puts them into force."""

from typing import Any, Literal

from accounts.callers import Caller
from billing import limits
from common.api import Input


class NetworkIn(Input):
    mode: Literal["none", "allowlist", "public"] | None = None
    allow: list[str] | None = None


def clean(caller: Caller, runtime: str, wanted: NetworkIn | None, current: dict[str, Any] | None) -> dict[str, Any]:
    defaults = {"mode": limits.of(caller.team.id).network_mode, "allow": []}
    return defaults | (current or {}) | (wanted.model_dump(exclude_none=True) if wanted else {})


def connect(workspace: Any, agent: Any) -> dict[str, str]:
    return {}


def disconnect(workspace: Any) -> None:
    """Until the proxy serves a link, nothing leaves it."""


def forget(workspace: Any) -> None:
    disconnect(workspace)


def sweep() -> None:
    """Nothing to reconcile yet."""
