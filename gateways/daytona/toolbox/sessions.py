"""Lasting shells, their commands, and those commands' logs."""

from contextlib import aclosing

from ninja import Router, Status
from pydantic import Field

from accounts.callers import ApiRequest
from common.api import Text
from common.errors import NotFound
from gateways.conventions import Body, Json
from gateways.daytona.sandboxes import reach
from gateways.daytona.toolbox import TOOLBOX
from gateways.daytona.toolbox.processes import PAGE_BYTES, output_of
from gateways.daytona.toolbox.sockets import Socket
from gateways.daytona.wire import Unsupported
from workspaces.agent.commands import running, schemas, sessions
from workspaces.agent.guests import Guest

router = Router()

SESSIONS = f"{TOOLBOX}/process/session"
SESSION = SESSIONS + "/{name}"
COMMAND = SESSION + "/command/{command_id}"

_SWITCH_TO = {"stdout": b"\1\1\1", "stderr": b"\2\2\2"}


class NewSession(Body):
    session_id: str


class NewCommand(Body):
    command: str
    run_async: bool | None = None
    older_async: bool | None = Field(None, alias="async")


class CommandInput(Body):
    data: schemas.Stdin


def _command(command: schemas.Command) -> Json:
    return {"id": command.id, "command": command.command} | ({} if command.running else {"exitCode": command.exit_code})


def _session(name: str, commands: list[schemas.Command]) -> Json:
    return {"sessionId": name, "commands": [_command(command) for command in commands if command.session == name]}


async def _logs(guest: Guest, result: schemas.Result) -> Json:
    stdout, stderr = await output_of(guest, result, "stdout"), await output_of(guest, result, "stderr")
    return {"output": stdout + stderr, "stdout": stdout, "stderr": stderr}


async def _reach_session(request: ApiRequest, id: str, name: str) -> Guest:
    """Return the guest if it has this session. Roost would create a missing one, where Daytona refuses."""
    guest = await reach(request.auth, id)
    if name not in {session.name for session in (await sessions.list_all(guest)).items}:
        raise NotFound(f"The session {name[:100]} was not found.", code="unknown_session")
    return guest


@router.post(SESSIONS)
async def create_session(request: ApiRequest, id: Text, wanted: NewSession) -> None:
    await sessions.create(await reach(request.auth, id), schemas.SessionIn(name=wanted.session_id))


@router.get(SESSIONS)
async def list_sessions(request: ApiRequest, id: Text) -> list[Json]:
    guest = await reach(request.auth, id)
    commands = await running.list_all(guest)
    return [_session(session.name, commands) for session in (await sessions.list_all(guest)).items]


@router.get(f"{SESSIONS}/entrypoint")
async def get_entrypoint(request: ApiRequest, id: Text) -> None:
    raise Unsupported("the entrypoint session")


@router.get(SESSION)
async def get_session(request: ApiRequest, id: Text, name: Text) -> Json:
    return _session(name, await running.list_all(await _reach_session(request, id, name), name))


@router.delete(SESSION)
async def delete_session(request: ApiRequest, id: Text, name: Text) -> None:
    await sessions.delete(await reach(request.auth, id), name)


@router.post(f"{SESSION}/exec", response={200: Json, 202: Json})
async def run_in_session(request: ApiRequest, id: Text, name: Text, wanted: NewCommand) -> Status:
    guest = await _reach_session(request, id, name)
    if wanted.run_async or wanted.older_async:
        background = schemas.StartIn(command=wanted.command, session=name, keep_stdin=True, keep_awake=False)
        return Status(202, {"cmdId": (await running.start(guest, background)).id})
    command = schemas.ExecIn(command=wanted.command, timeout_s=None, max_output_bytes=PAGE_BYTES)
    result = await running.run(guest, command, session=name)
    return Status(200, {"cmdId": result.id, "exitCode": result.exit_code, **await _logs(guest, result)})


@router.get(COMMAND)
async def get_command(request: ApiRequest, id: Text, name: Text, command_id: Text) -> Json:
    return _command(await running.get(await reach(request.auth, id), command_id))


@router.get(f"{COMMAND}/logs")
async def read_logs(request: ApiRequest, id: Text, name: Text, command_id: Text) -> Json:
    guest, so_far = await reach(request.auth, id), schemas.WaitIn(wait_s=0, max_output_bytes=PAGE_BYTES)
    return await _logs(guest, await running.wait(guest, command_id, so_far))


@router.post(f"{COMMAND}/input")
async def send_input(request: ApiRequest, id: Text, name: Text, command_id: Text, wanted: CommandInput) -> None:
    """Send a line to a command's stdin, adding the newline if the caller has not, as Daytona does."""
    line = wanted.data.removesuffix("\n") + "\n"
    await running.send_input(await reach(request.auth, id), command_id, line.encode())


class LogSocket(Socket):
    async def serve(self, guest: Guest) -> int:
        async with aclosing(running.follow(guest, self.route["command_id"])) as followed:
            async for item in followed:
                if isinstance(item, running.Output):
                    await self.write(_SWITCH_TO[item.stream] + item.data)
        return 1000
