"""REST: commands and shell sessions."""

from datetime import datetime
from typing import Any

from django.http import HttpResponse, HttpResponseBase
from ninja import Query, Router, Schema, Status

from accounts.callers import ApiRequest
from common import streams
from common.api import IdempotencyKey, Page, Paging, Text, page
from common.db import db
from workspaces import access
from workspaces.agent import guests
from workspaces.agent.commands import history, running, schemas, sessions, text
from workspaces.agent.commands.schemas import Command, ExecResult
from workspaces.agent.fields import Name

router = Router(tags=["commands"])

WORKSPACE = "/workspaces/{id}"
COMMAND = WORKSPACE + "/commands/{command_id}"
SESSION = WORKSPACE + "/sessions/{name}"
EVENTS = streams.replies_with(streams.JSON_LINES, "`started`, then `stdout` and `stderr`, then `end`")


class Activity(Schema):
    command_id: str
    command: str
    session: str
    user: str
    actor: str
    key_id: str
    key_name: str
    created_at: datetime
    duration_s: float | None
    exit_code: int | None
    reason: str


def _reply(result: schemas.Result, encoding: schemas.Encoding) -> HttpResponse:
    """Serialise a result directly. It is valid already, so this saves a second validation and Python's JSON encoder."""
    return HttpResponse(text.result(result, encoding).model_dump_json(), content_type="application/json")


@router.post(f"{WORKSPACE}/exec", response=ExecResult)
async def exec_command(
    request: ApiRequest, id: Text, wanted: schemas.ExecIn, key: IdempotencyKey = None
) -> HttpResponse:
    """Run a command to its end. A command that fails is still a 200: any other status is not the command's doing."""
    return _reply(await running.run(await guests.reach(request.auth, id), wanted, key), wanted.encoding)


@router.post(f"{WORKSPACE}/exec/stream", openapi_extra=EVENTS)
async def stream_command(
    request: ApiRequest, id: Text, wanted: schemas.StartIn, key: IdempotencyKey = None
) -> HttpResponseBase:
    guest = await guests.reach(request.auth, id)
    command = await running.start(guest, wanted, key)
    return await streams.json_lines(text.events(running.follow(guest, command.id), wanted.encoding))


@router.post(f"{WORKSPACE}/commands", response={201: Command})
async def start_command(request: ApiRequest, id: Text, wanted: schemas.StartIn, key: IdempotencyKey = None) -> Status:
    """Run a command in the background."""
    return Status(201, await running.start(await guests.reach(request.auth, id), wanted, key))


@router.get(f"{WORKSPACE}/commands", response=schemas.Commands)
async def list_commands(request: ApiRequest, id: Text, session: Name | None = None) -> schemas.Commands:
    """List the commands that are running, and the latest that have ended."""
    return schemas.Commands(items=await running.list_all(await guests.reach(request.auth, id), session))


@router.get(COMMAND, response=Command)
async def get_command(request: ApiRequest, id: Text, command_id: Text) -> Command:
    return await running.get(await guests.reach(request.auth, id), command_id)


@router.delete(COMMAND, response=Command)
async def kill_command(request: ApiRequest, id: Text, command_id: Text) -> Command:
    """Kill a command, with all that it started. Its output stays."""
    return await running.kill(await guests.reach(request.auth, id), command_id)


@router.get(f"{COMMAND}/wait", response=ExecResult)
async def wait_for_command(
    request: ApiRequest, id: Text, command_id: Text, wanted: Query[schemas.WaitIn]
) -> HttpResponse:
    return _reply(await running.wait(await guests.reach(request.auth, id), command_id, wanted), wanted.encoding)


@router.get(f"{COMMAND}/stream", openapi_extra=EVENTS)
async def follow_command(
    request: ApiRequest, id: Text, command_id: Text, wanted: Query[schemas.FollowIn]
) -> HttpResponseBase:
    guest = await guests.reach(request.auth, id)
    followed = running.follow(guest, command_id, wanted.stdout_offset, wanted.stderr_offset)
    return await streams.json_lines(text.events(followed, wanted.encoding))


@router.get(f"{COMMAND}/output", openapi_extra=streams.replies_with(streams.BYTES, "One page of raw output"))
async def read_output(
    request: ApiRequest, id: Text, command_id: Text, wanted: Query[schemas.OutputIn]
) -> HttpResponseBase:
    """Read a page of a command's output.

    The headers Roost-Offset, Roost-Next-Offset and Roost-Total-Bytes say where the page lies in the whole.
    """
    return page_reply(await running.output(await guests.reach(request.auth, id), command_id, wanted), wanted.stream)


def page_reply(found: schemas.OutputPage, name: str) -> HttpResponseBase:
    response = streams.attachment(streams.whole(found.data), name, len(found.data))
    response["Roost-Offset"], response["Roost-Next-Offset"] = found.offset, found.next_offset
    response["Roost-Total-Bytes"] = found.total_bytes
    return response


@router.post(f"{COMMAND}/stdin", response={204: None})
async def write_to_command(request: ApiRequest, id: Text, command_id: Text, wanted: schemas.InputIn) -> Status:
    await running.send_input(await guests.reach(request.auth, id), command_id, wanted.stdin_bytes, close=wanted.close)
    return Status(204, None)


@router.post(f"{COMMAND}/signal", response=Command)
async def signal_command(request: ApiRequest, id: Text, command_id: Text, wanted: schemas.SignalIn) -> Command:
    return await running.signal(await guests.reach(request.auth, id), command_id, wanted)


@router.post(f"{COMMAND}/resize", response={204: None})
async def resize_command(request: ApiRequest, id: Text, command_id: Text, wanted: schemas.Size) -> Status:
    await running.resize(await guests.reach(request.auth, id), command_id, wanted)
    return Status(204, None)


@router.get(f"{WORKSPACE}/activity", response=Page[Activity])
async def list_activity(request: ApiRequest, id: Text, paging: Query[Paging]) -> dict[str, Any]:
    """List who ran which command, newest first. This does not wake the workspace."""
    workspace = await db(access.workspace, request.auth, id, "use")
    await history.catch_up(workspace)
    return await db(page, workspace.commands.all(), paging)


@router.post(f"{SESSION}/exec", response=ExecResult)
async def exec_in_session(
    request: ApiRequest, id: Text, name: Name, wanted: schemas.ExecIn, key: IdempotencyKey = None
) -> HttpResponse:
    """Run a command in a lasting shell, which is made on first use."""
    return _reply(await running.run(await guests.reach(request.auth, id), wanted, key, name), wanted.encoding)


@router.get(f"{WORKSPACE}/sessions", response=schemas.Sessions)
async def list_sessions(request: ApiRequest, id: Text) -> schemas.Sessions:
    return await sessions.list_all(await guests.reach(request.auth, id))


@router.post(f"{WORKSPACE}/sessions", response={201: schemas.Session})
async def create_session(request: ApiRequest, id: Text, wanted: schemas.SessionIn) -> Status:
    return Status(201, await sessions.create(await guests.reach(request.auth, id), wanted))


@router.delete(SESSION, response={204: None})
async def delete_session(request: ApiRequest, id: Text, name: Name) -> Status:
    await sessions.delete(await guests.reach(request.auth, id), name)
    return Status(204, None)
