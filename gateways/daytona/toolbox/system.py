"""A sandbox's folders, variables and load."""

from ninja import Router

from accounts.callers import ApiRequest
from common.api import Text
from common.db import db
from common.errors import Unavailable
from gateways.conventions import Body, Json
from gateways.daytona.sandboxes import reach
from gateways.daytona.toolbox import TOOLBOX
from workspaces.agent import metrics
from workspaces.agent.files import entries
from workspaces.agent.files.schemas import StatIn
from workspaces.lifecycle import updates, waiting
from workspaces.schemas import WorkspacePatch

router = Router()


class Variables(Body):
    set: dict[str, str] | None = None
    unset: list[str] | None = None


@router.get(f"{TOOLBOX}/user-home-dir")
async def get_home_folder(request: ApiRequest, id: Text) -> Json:
    return {"dir": (await entries.stat(await reach(request.auth, id), StatIn(path="~"))).path}


@router.get(f"{TOOLBOX}/work-dir")
async def get_working_folder(request: ApiRequest, id: Text) -> Json:
    return {"dir": (await entries.stat(await reach(request.auth, id), StatIn(path="."))).path}


@router.post(f"{TOOLBOX}/env")
async def change_variables(request: ApiRequest, id: Text, wanted: Variables) -> Json:
    workspace = (await reach(request.auth, id)).workspace
    env = {name: value for name, value in workspace.env.items() if name not in (wanted.unset or [])}
    patch = WorkspacePatch(env=env | (wanted.set or {}))
    await waiting.carried_out(await db(updates.update, request.auth, workspace, patch))
    return {}


@router.get(f"{TOOLBOX}/system/metrics")
async def get_latest_metrics(request: ApiRequest, id: Text) -> Json:
    workspace = (await reach(request.auth, id)).workspace
    if not (samples := await metrics.recent(workspace)):
        raise Unavailable("The sandbox has not reported its use yet.", retry_after_s=metrics.EVERY_S)
    sample = samples[-1]
    return {
        "timestamp": sample.at,
        "timestampUnix": int(sample.at.timestamp()),
        "cpuCount": workspace.cpu,
        "cpuUsedPct": sample.cpu_percent,
        "memTotal": sample.memory_total_bytes,
        "memUsed": sample.memory_used_bytes,
        "diskTotal": sample.disk_total_bytes,
        "diskUsed": sample.disk_used_bytes,
        "diskFree": sample.disk_total_bytes - sample.disk_used_bytes,
    }
