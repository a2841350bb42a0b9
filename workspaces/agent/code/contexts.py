"""Contexts: each has its own kernel, and so its own variables."""

import secrets

from workspaces.agent import calls
from workspaces.agent.code.schemas import Context, ContextIn, Contexts
from workspaces.agent.guests import Guest
from workspaces.agent.replies import checked

_ALIASES = {"py": "python", "js": "javascript", "node": "javascript", "ts": "typescript", "sh": "bash", "shell": "bash"}


def kernel_name(language: str) -> str:
    return _ALIASES.get(language.lower(), language.lower())


async def create(guest: Guest, wanted: ContextIn) -> Context:
    chosen = {"name": wanted.name or secrets.token_hex(8), "language": kernel_name(wanted.language)}
    return checked(Context, await calls.call_once(guest, "code.create", wanted.model_dump() | chosen))


async def list_all(guest: Guest) -> Contexts:
    return checked(Contexts, await guest.call("code.list"))


async def interrupt(guest: Guest, name: str) -> None:
    await guest.call("code.interrupt", {"name": name})


async def restart(guest: Guest, name: str) -> Context:
    return checked(Context, await calls.call_once(guest, "code.restart", {"name": name}))


async def delete(guest: Guest, name: str) -> None:
    await calls.call_once(guest, "code.delete", {"name": name})
