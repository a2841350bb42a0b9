"""The ports on which something in a workspace listens."""

from itertools import groupby

from pydantic import Field

from previews.origins import Address
from previews.schemas import Port, PortOut
from workspaces.agent.guests import agent_of, translated
from workspaces.agent.replies import Reply, checked
from workspaces.lifecycle.states import State
from workspaces.models import Workspace

_ANSWER_TIMEOUT_S = 10


class _Listener(Reply):
    port: Port
    address: str = Field(max_length=45)
    pid: int | None
    process: str | None


class _Listeners(Reply):
    items: list[_Listener] = Field(max_length=1000)


async def listening(workspace: Workspace) -> list[PortOut]:
    """List the listening ports.

    This neither wakes the workspace nor keeps it awake: one that is not running has none.
    """
    if workspace.state != State.RUNNING:
        return []
    with translated():
        answer = await agent_of(workspace).call("ports.list", timeout_s=_ANSWER_TIMEOUT_S)
    ports = []
    for port, group in groupby(checked(_Listeners, answer).items, lambda each: each.port):
        first, *others = group
        addresses = [each.address for each in (first, *others)]
        url = f"{Address(workspace.id, port).origin}/"
        ports.append(PortOut(port=port, addresses=addresses, pid=first.pid, process=first.process, url=url))
    return ports
