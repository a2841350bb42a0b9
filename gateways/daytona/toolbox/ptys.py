"""PTY sessions. They are Roost's named terminals, so the dashboard shows them too."""

import base64
from datetime import datetime
from typing import NoReturn

import pydantic
from ninja import Router

from accounts.callers import ApiRequest
from common.api import Text
from common.errors import Invalid, NotFound, RoostError
from common.input_limits import bounded_json
from common.racing import first
from gateways.conventions import Body, Json
from gateways.daytona.sandboxes import reach
from gateways.daytona.toolbox import TOOLBOX
from gateways.daytona.toolbox.sockets import Socket
from guest.wire import Message
from terminals import protocol, shells
from terminals.bridge import Bridge
from workspaces.agent import calls
from workspaces.agent.fields import Environment, Path
from workspaces.agent.guests import Guest
from workspaces.agent.replies import Reply, checked

router = Router()

PTYS = f"{TOOLBOX}/process/pty"
PTY = PTYS + "/{name}"

_VARIABLES = "X-Daytona-Pty-Envs~"


class Size(Body):
    cols: protocol.Cells = 80
    rows: protocol.Cells = 24


class NewPty(Size):
    id: protocol.Name
    cwd: Path | None = None
    envs: Environment = {}


class _Terminal(protocol.Terminal):
    cwd: str | None
    created_at: datetime


class _Terminals(Reply):
    items: list[_Terminal]


def _shown(terminal: _Terminal) -> Json:
    facts = {"id": terminal.name, "cols": terminal.cols, "rows": terminal.rows, "createdAt": terminal.created_at}
    return facts | {"cwd": terminal.cwd or "", "envs": {}, "active": True, "lazyStart": False}


async def _create(guest: Guest, wanted: NewPty) -> None:
    launch = wanted.model_dump(include={"cols", "rows", "cwd"}) | {"name": wanted.id, "env": wanted.envs}
    await calls.call_once(guest, "terminals.create", launch)


@router.post(PTYS, response={201: Json})
async def create_pty(request: ApiRequest, id: Text, wanted: NewPty) -> Json:
    await _create(await reach(request.auth, id), wanted)
    return {"sessionId": wanted.id}


@router.get(PTYS)
async def list_ptys(request: ApiRequest, id: Text) -> Json:
    guest = await reach(request.auth, id)
    return {"sessions": list(map(_shown, checked(_Terminals, await guest.call("terminals.list")).items))}


@router.get(PTY)
async def get_pty(request: ApiRequest, id: Text, name: Text) -> Json:
    for pty in (await list_ptys(request, id))["sessions"]:
        if pty["id"] == name:
            return pty
    raise NotFound(f"The PTY session {name[:100]} was not found.", code="unknown_terminal")


@router.delete(PTY)
async def kill_pty(request: ApiRequest, id: Text, name: Text) -> Json:
    await shells.close(request.auth, (await reach(request.auth, id)).workspace.id, name)
    return {}


@router.post(f"{PTY}/resize")
async def resize_pty(request: ApiRequest, id: Text, name: Text, size: Size) -> Json:
    guest = await reach(request.auth, id)
    return _shown(checked(_Terminal, await guest.call("terminals.resize", size.model_dump() | {"name": name})))


class PtySocket(Socket):
    """Attaches to a PTY session. With no name in its path, it creates the session first."""

    async def serve(self, guest: Guest) -> int:
        if not (name := self.route.get("name")):
            wanted = NewPty.model_validate(self.query | {"envs": self._variables()})
            await _create(guest, wanted)
            name = wanted.id
        assert guest.caller
        options = protocol.Options(name=name, create=False, ack=False)
        bridge = Bridge(self, guest.caller, guest.workspace, options, writable=True)
        await self._control("exited", exitCode=await first(bridge.run(), self._pass_keys(bridge)))
        return 1000

    async def show(self, output: bytes) -> None:
        await self.write(output)

    async def tell(self, notice: Message) -> None:
        if notice["type"] == "attached":
            await self._control("connected")

    async def report(self, error: RoostError) -> None:
        await self._control("error", error=error.message)

    async def _control(self, status: str, **details: object) -> None:
        await self.write_json(type="control", status=status, **details)

    async def _pass_keys(self, bridge: Bridge) -> NoReturn:
        while True:
            await bridge.type(await self.read())

    def _variables(self) -> object:
        given = next((each.removeprefix(_VARIABLES) for each in self.subprotocols if each.startswith(_VARIABLES)), "")
        try:
            text = bounded_json(base64.urlsafe_b64decode(f"{given}=="))
            return pydantic.TypeAdapter(dict).validate_json(text) if given else {}
        except ValueError:
            raise Invalid("envs: give a JSON object in base64url.") from None
