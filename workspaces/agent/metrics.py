"""The last hour of a workspace's CPU, memory and disk use. It lives in Redis: losing it loses a chart."""

from contextlib import suppress
from datetime import datetime
from functools import cache

from django.conf import settings
from django.utils import timezone
from pydantic import BaseModel, Field, ValidationError
from redis import Redis, RedisError

from common.db import db
from machines.errors import MachineError
from workspaces.agent.guests import agent_of
from workspaces.lifecycle.states import State
from workspaces.models import Workspace

EVERY_S, FIRST_AFTER_S = 5, 3
KEPT = 720
_ANSWER_TIMEOUT_S = 5


class GuestUse(BaseModel):
    memory_used_bytes: int = Field(ge=0, lt=2**63)
    disk_used_bytes: int = Field(ge=0, lt=2**63)
    disk_total_bytes: int = Field(ge=0, lt=2**63)


class Sample(GuestUse):
    at: datetime
    cpu_seconds: float = Field(description="Since it last started or resumed")
    cpu_percent: float = Field(description="Of all its vCPUs, since the previous sample")
    memory_total_bytes: int


@cache
def _redis() -> Redis:
    return Redis.from_url(settings.REDIS_URL, socket_timeout=5)


def record(workspace: Workspace, cpu_seconds: float) -> None:
    use = GuestUse.model_validate(agent_of(workspace).call_blocking("metrics", timeout_s=_ANSWER_TIMEOUT_S))
    now, percent = timezone.now(), 0.0
    for last in history(workspace, 1):
        if last.at >= workspace.moved_at:
            percent = 100 * (cpu_seconds - last.cpu_seconds) / (now - last.at).total_seconds() / workspace.cpu
    sample = _sample(workspace, use, cpu_seconds, round(min(max(percent, 0), 100), 1))
    key = _key(workspace)
    pipeline = _redis().pipeline()
    pipeline.rpush(key, sample.model_dump_json())
    pipeline.ltrim(key, -KEPT, -1)
    pipeline.expire(key, 86400)
    pipeline.execute()


def history(workspace: Workspace, count: int = KEPT) -> list[Sample]:
    """Return the latest stored samples, oldest first."""
    try:
        stored: list[bytes] = _redis().lrange(_key(workspace), -count, -1)  # type: ignore[assignment]
    except RedisError:
        return []
    return [Sample.model_validate_json(sample) for sample in stored]


async def recent(workspace: Workspace) -> list[Sample]:
    """Return the history, ending in memory and disk as they are now if the workspace runs. This wakes nothing."""
    samples = await db(history, workspace)
    if workspace.state == State.RUNNING:
        with suppress(MachineError, ValidationError):
            use = GuestUse.model_validate(await agent_of(workspace).call("metrics", timeout_s=_ANSWER_TIMEOUT_S))
            cpu = (samples[-1].cpu_seconds, samples[-1].cpu_percent) if samples else (0, 0)
            samples.append(_sample(workspace, use, *cpu))
    return samples


def _sample(workspace: Workspace, use: GuestUse, cpu_seconds: float, cpu_percent: float) -> Sample:
    return Sample(
        at=timezone.now(),
        cpu_seconds=cpu_seconds,
        cpu_percent=cpu_percent,
        memory_total_bytes=workspace.memory_mib * 2**20,
        **use.model_dump(),
    )


def _key(workspace: Workspace) -> str:
    return f"metrics:{workspace.id}"
