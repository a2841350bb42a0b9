"""What an SSH session runs: a terminal, a command or SFTP."""

import asyncio
import secrets
from contextlib import suppress
from typing import NoReturn

from accounts.callers import Caller
from accounts.pages.forms import parse
from common.errors import Invalid, RoostError
from common.racing import first
from guest.wire import Message
from terminals import piping, protocol
from terminals.bridge import Bridge
from terminals.ssh.channels import Session
from workspaces.agent.fields import Environment
from workspaces.agent.guests import Guest, Interrupted
from workspaces.models import Workspace

_SFTP = ["/.roost/bin/run", "guest.sftp"]
_SHELL = 'exec "${SHELL:-$0}"'

_closing: set[asyncio.Task[None]] = set()


class _Options(protocol.Options):
    env: Environment


class _Screen:
    """The client's terminal, as a bridge sees it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.attached = False

    async def show(self, output: bytes) -> None:
        await self._session.write(output)

    async def tell(self, notice: Message) -> None:
        if notice["type"] == "attached":
            if self.attached and not notice["resumed"]:
                await self.show(b"\x1bc")  # a replay is drawn on a blank screen
            self.attached = True


async def serve(session: Session, caller: Caller, workspace: Workspace, terminal: str) -> int:
    """Run what the session asked for, and return the exit code."""
    command = _SFTP if session.channel.get_subsystem() else session.channel.get_command()
    if session.size and command is None:
        return await _attach(session, caller, workspace, terminal)
    if terminal:
        raise Invalid("WORKSPACE/TERMINAL attaches to a terminal, so it needs a PTY and takes no command.")
    guest = Guest(caller, workspace)
    await guest.wake()
    env = {"TERM": session.channel.get_terminal_type() or "dumb"} if session.size else {}
    spec = {"command": command or _SHELL, "env": env | session.env, "pty": session.size}
    ended = await piping.run(guest, spec, session)
    if ended.reason == "oom":
        session.say(ended.message)
    return ended.exit_code or 0


async def _attach(session: Session, caller: Caller, workspace: Workspace, terminal: str) -> int:
    """Attach the session to one of the workspace's terminals, so the workspace can sleep while the connection stays."""
    name = terminal or f"ssh-{secrets.token_hex(3)}"
    options = parse(_Options, name=name, ack=False, env=session.env, **session.size or {})
    bridge = Bridge(_Screen(session), caller, workspace, options, writable=True)

    async def pass_input() -> NoReturn:
        async for item in session:
            if isinstance(item, bytes):
                await bridge.type(item)
            elif "cols" in item:
                bridge.resize(item["cols"], item["rows"])
        while True:
            await asyncio.Event().wait()

    try:
        return await first(bridge.run(), pass_input())
    except BaseException:
        if not terminal:
            _closing.add(task := asyncio.create_task(_hang_up(Guest(None, workspace), name)))
            task.add_done_callback(_closing.discard)
        raise


async def _hang_up(guest: Guest, name: str) -> None:
    """Close a terminal without waking the workspace. A suspended one's shell is closed when the workspace next runs."""
    with suppress(RoostError):
        while True:
            try:
                async with guest.open("terminals.close", {"name": name}) as stream:
                    await stream.result()
                    return
            except Interrupted:
                await guest.reconnect()
