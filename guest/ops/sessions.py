"""Lasting shells. A command runs in one when its `session` names it."""

from guest.commands.sessions import Session, sessions
from guest.registry import Refusal, operation
from guest.stream import Stream
from guest.wire import Message


@operation("sessions.create", counts="use")
async def create(
    stream: Stream, name: str, user: str | None = None, cwd: str | None = None, env: dict[str, str] | None = None
) -> Message:
    if name in sessions:
        raise Refusal("EEXIST", f"There is already a session named {name}.")
    return Session(name, user, cwd, env or {}).record()


@operation("sessions.list", counts="nothing")
async def list_sessions(stream: Stream) -> Message:
    return {"items": [session.record() for session in sessions.values()]}


@operation("sessions.delete", counts="use")
async def delete(stream: Stream, name: str) -> None:
    if name not in sessions:
        raise Refusal("unknown_session", f"There is no session named {name}.")
    sessions[name].delete()
