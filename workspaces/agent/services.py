"""Commands that a workspace's agent keeps running. Their definitions live here, so they outlast a cold boot."""

import json
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from accounts import audit
from accounts.callers import Caller
from common.api import Input
from common.db import db
from common.errors import Conflict, NotFound, TooLarge
from workspaces.agent import fields
from workspaces.agent.commands.schemas import OutputPage
from workspaces.agent.guests import Guest, agent_of, translated
from workspaces.agent.replies import Reply, checked
from workspaces.lifecycle import requests, waiting
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import changing
from workspaces.models import Workspace

MAX_SERVICES = 32
MAX_DEFINITIONS_BYTES = 256 * 1024
_ANSWER_TIMEOUT_S = 10


class ServiceIn(Input):
    command: str = Field(min_length=1, max_length=65536, description="Run by the shell. It must stay in the foreground")
    cwd: fields.Path | None = None
    env: fields.Environment = {}
    user: fields.User | None = None


class LogIn(Input):
    offset: fields.Position | None = Field(None, description="By default the page is the log's end")
    limit_bytes: int = Field(2**16, ge=1, le=2 * 2**20)


class _Status(Reply):
    name: str
    state: Literal["running", "waiting", "suspended", "off"] = Field(description="`waiting` is between two runs")
    pid: int | None = None
    restarts: int = 0
    exit_code: int | None = Field(None, description="Of its last run")
    message: str = Field("", description="Why it could not be started")
    started_at: datetime | None = None


class _Statuses(Reply):
    items: list[_Status]


class Service(_Status):
    command: str
    cwd: str | None
    env: dict[str, str]
    user: str | None


async def of(workspace: Workspace) -> list[Service]:
    """List a workspace's services with their states. This neither wakes the workspace nor keeps it awake."""
    known = {}
    if workspace.services and workspace.state == State.RUNNING:
        with translated():
            answer = await agent_of(workspace).call("services.list", timeout_s=_ANSWER_TIMEOUT_S)
        known = {status.name: vars(status) for status in checked(_Statuses, answer).items}
    unknown = {"state": "off" if requests.is_off(workspace) else "waiting"}
    if workspace.wanted == State.SUSPENDED:
        unknown = {"state": "suspended"}
    return [Service(**(known.get(each["name"], unknown) | each)) for each in workspace.services]


async def get(workspace: Workspace, name: str) -> Service:
    _require(workspace, name)
    return next(service for service in await of(workspace) if service.name == name)


async def put(caller: Caller, workspace: Workspace, name: str, wanted: ServiceIn) -> Service:
    """Define or replace a service.

    A suspended workspace wakes to start it; a stopped one starts it at its next boot.
    """
    changed = await db(_replace, caller, workspace, name, {"name": name, **wanted.model_dump()})
    return await get(await waiting.carried_out(changed), name)


async def remove(caller: Caller, workspace: Workspace, name: str) -> None:
    await waiting.settled(await db(_replace, caller, workspace, name, None))


async def restart(guest: Guest, name: str) -> None:
    _require(guest.workspace, name)
    await guest.call("services.restart", {"name": name})


async def log(guest: Guest, name: str, wanted: LogIn) -> OutputPage:
    _require(guest.workspace, name)
    return checked(OutputPage, await guest.call("services.logs", {"name": name, **wanted.model_dump()}))


def _require(workspace: Workspace, name: str) -> None:
    if all(each["name"] != name for each in workspace.services):
        raise NotFound(f"The workspace has no service named {name[:100]!r}.", code="unknown_service")


def _replace(caller: Caller, workspace: Workspace, name: str, definition: dict[str, Any] | None) -> Workspace:
    caller.require("write", workspace.id)
    with changing(workspace, caller) as change:
        change.require_present()
        workspace = change.workspace
        kept = [each for each in workspace.services if each["name"] != name]
        if definition is None:
            _require(workspace, name)
        else:
            kept.append(definition)
            if len(kept) > MAX_SERVICES:
                raise Conflict(f"A workspace can have at most {MAX_SERVICES} services.", code="too_many_services")
            if len(json.dumps(kept)) > MAX_DEFINITIONS_BYTES:
                raise TooLarge(f"A workspace's services may hold at most {MAX_DEFINITIONS_BYTES} bytes in all.")
            if workspace.wanted == State.SUSPENDED:
                requests.run(change, "Woken to start a service.")
        workspace.services = sorted(kept, key=lambda each: each["name"])
        change.revise()
        audit.record(caller, "service.set" if definition else "service.delete", workspace.name, service=name)
    return workspace
