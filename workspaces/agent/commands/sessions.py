"""Shell sessions, which keep their state between commands. Naming one in a command creates it too."""

from workspaces.agent import calls
from workspaces.agent.commands.schemas import Session, SessionIn, Sessions
from workspaces.agent.guests import Guest
from workspaces.agent.replies import checked


async def create(guest: Guest, wanted: SessionIn) -> Session:
    return checked(Session, await calls.call_once(guest, "sessions.create", wanted.model_dump()))


async def list_all(guest: Guest) -> Sessions:
    return checked(Sessions, await guest.call("sessions.list"))


async def delete(guest: Guest, name: str) -> None:
    """Kills the shell, and all that it started."""
    await calls.call_once(guest, "sessions.delete", {"name": name})
