"""A sandbox's size, labels, timers and network, and its metrics."""

from datetime import UTC, datetime
from typing import Annotated, Any

from ninja import Router
from ninja.params.functions import Query

from accounts.callers import ApiRequest
from common.api import Text
from common.db import db
from gateways.conventions import Body, Json
from gateways.daytona import inputs, sandboxes, signing
from gateways.daytona.control.lifecycle import SANDBOX, carried_out
from gateways.daytona.inputs import Minutes
from workspaces.agent import metrics
from workspaces.agent.files import entries
from workspaces.agent.files.schemas import StatIn
from workspaces.lifecycle import updates
from workspaces.lifecycle.states import State
from workspaces.schemas import OnIdle, WorkspacePatch

router = Router()

_METRICS = {
    "cpu.utilization": "cpu_percent",
    "memory.usage": "memory_used_bytes",
    "memory.limit": "memory_total_bytes",
    "filesystem.usage": "disk_used_bytes",
    "filesystem.total": "disk_total_bytes",
}


class Labelled(Body):
    labels: dict[str, str]


async def _change(request: ApiRequest, id: str, **patch: Any) -> Json:
    workspace = await db(sandboxes.workspace, request.auth, id, "write")
    return await carried_out(await db(updates.update, request.auth, workspace, WorkspacePatch(**patch)))


@router.post(f"{SANDBOX}/resize")
async def resize(request: ApiRequest, id: Text, wanted: inputs.Size) -> Json:
    return await _change(request, id, restart=False, **wanted.sizes())


@router.put(f"{SANDBOX}/labels")
async def replace_labels(request: ApiRequest, id: Text, wanted: Labelled) -> Json:
    return {"labels": (await _change(request, id, labels=wanted.labels))["labels"]}


@router.post(f"{SANDBOX}/network-settings")
async def change_network(request: ApiRequest, id: Text, wanted: inputs.Network) -> Json:
    wanted.require_supported()
    policy = await db(lambda: wanted.policy(request.auth, sandboxes.workspace(request.auth, id).network))
    return await _change(request, id, network=policy)


async def _set_idle_timer(request: ApiRequest, id: str, minutes: int, on_idle: OnIdle) -> Json:
    """Set auto-stop or auto-pause, which share one timer. Turning off the unused one leaves the other running."""
    workspace = await db(sandboxes.workspace, request.auth, id)
    if not minutes and workspace.on_idle != on_idle:
        return await _change(request, id)
    return await _change(request, id, on_idle=on_idle, idle_timeout_s=minutes * 60)


@router.post(SANDBOX + "/autostop/{minutes}")
async def set_auto_stop(request: ApiRequest, id: Text, minutes: Minutes) -> Json:
    return await _set_idle_timer(request, id, minutes, "stop")


@router.post(SANDBOX + "/autopause/{minutes}")
async def set_auto_pause(request: ApiRequest, id: Text, minutes: Minutes) -> Json:
    return await _set_idle_timer(request, id, minutes, "suspend")


@router.post(SANDBOX + "/autoarchive/{minutes}")
async def set_auto_archive(request: ApiRequest, id: Text, minutes: Minutes) -> Json:
    return await _change(request, id, archive_after_s=minutes * 60)


@router.post(SANDBOX + "/autodelete/{minutes}")
async def set_auto_delete(request: ApiRequest, id: Text, minutes: inputs.MinutesOrNever) -> Json:
    return await _change(request, id, delete_after_stop_s=inputs.seconds_or_never(minutes))


@router.post(SANDBOX + "/ttl/{minutes}")
async def set_ttl(request: ApiRequest, id: Text, minutes: Minutes) -> Json:
    return await _change(request, id, **inputs.lifetime(minutes))


@router.post(f"{SANDBOX}/last-activity")
async def note_activity(request: ApiRequest, id: Text) -> None:
    if (await db(sandboxes.workspace, request.auth, id, "use")).state == State.RUNNING:
        await entries.stat(await sandboxes.reach(request.auth, id), StatIn(path="/"))


@router.get(f"{SANDBOX}/signing-key")
async def get_signing_key(request: ApiRequest, id: Text) -> str:
    return await db(signing.key_for, request.auth, id)


@router.post(f"{SANDBOX}/signing-key/rotate")
async def rotate_signing_key(request: ApiRequest, id: Text) -> str:
    return await db(signing.key_for, request.auth, id, rotate=True)


@router.get(f"{SANDBOX}/telemetry/metrics")
async def get_metrics(
    request: ApiRequest, id: Text, since: Annotated[datetime, Query(alias="from")], to: datetime
) -> Json:
    workspace = await db(sandboxes.workspace, request.auth, id)
    samples = [
        each for each in await db(metrics.history, workspace) if since.astimezone(UTC) <= each.at <= to.astimezone(UTC)
    ]
    values = {name: [getattr(each, field) for each in samples] for name, field in _METRICS.items()}
    values["cpu.limit"] = [workspace.cpu] * len(samples)
    series = [
        {
            "metricName": f"daytona.sandbox.{name}",
            "dataPoints": [{"timestamp": each.at, "value": value} for each, value in zip(samples, row, strict=True)],
        }
        for name, row in values.items()
    ]
    return {"series": series}
