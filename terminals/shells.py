"""Listing, identifying and closing a workspace's terminals."""

from uuid import UUID

from accounts.callers import Caller
from accounts.pages.forms import parse
from common.db import db
from terminals import protocol
from workspaces import access
from workspaces.agent import calls, guests
from workspaces.agent.replies import checked
from workspaces.lifecycle import requests
from workspaces.lifecycle.states import State

_ANSWER_TIMEOUT_S = 5


async def running_in(caller: Caller, reference: UUID | str) -> list[protocol.Terminal]:
    """List a workspace's terminals. This wakes nothing, so a suspended workspace has none."""
    workspace = await db(access.workspace, caller, reference)
    if workspace.state != State.RUNNING:
        return []
    with guests.translated():
        answer = await guests.agent_of(workspace).call("terminals.list", timeout_s=_ANSWER_TIMEOUT_S)
    return checked(protocol.Terminals, answer).items


async def identify(guest: guests.Guest, name: str) -> str:
    """Return the id of the terminal with this name, opening one if there is none."""
    await guest.wake()
    async with calls.open_with_retry(guest, "terminals.attach", {"name": name}) as (_, notice):
        return checked(protocol.Attached, notice).shell_id


async def close(caller: Caller, reference: UUID | str, name: str) -> None:
    """Close a terminal. Its programs get SIGHUP, as when a window is closed."""
    guest = guests.Guest(caller, await db(access.workspace, caller, reference, "use"))
    name = parse(protocol.Options, name=name).name
    if not requests.is_off(guest.workspace):
        await guest.wake()
        await guest.call("terminals.close", {"name": name})
