"""What keeps a workspace awake: the work in its guest, and leases that callers take."""

from datetime import timedelta
from typing import Annotated
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from accounts.callers import Caller
from common.db import db
from common.errors import Conflict
from common.lookup import found
from machines.errors import MachineError
from workspaces.agent.guests import agent_of
from workspaces.lifecycle.states import State
from workspaces.models import KeepAwake, Workspace
from workspaces.schemas import LeaseIn

MAX_LEASES = 100
_ANSWER_TIMEOUT_S = 2


class Activity(BaseModel):
    """How long the guest has been idle, and what keeps it busy, as it reports them."""

    idle_s: float = Field(ge=0, allow_inf_nan=False)
    busy: list[Annotated[str, AfterValidator(lambda text: text[:200])]] = Field(max_length=100)


def held(workspace: Workspace) -> QuerySet[KeepAwake]:
    return workspace.leases.filter(expires_at__gt=timezone.now())


def take(caller: Caller, workspace: Workspace, wanted: LeaseIn, lease_id: UUID | None = None) -> KeepAwake:
    """Take a lease, or with `lease_id` renew that one."""
    caller.require("use", workspace.id)
    workspace.leases.filter(expires_at__lte=timezone.now()).delete()
    if lease_id is None and workspace.leases.count() >= MAX_LEASES:
        raise Conflict(f"A workspace can have at most {MAX_LEASES} leases. Renew one.", code="too_many_leases")
    lease = found(workspace.leases, "lease", pk=lease_id) if lease_id else KeepAwake(workspace=workspace)
    lease.reason = wanted.reason or lease.reason
    lease.expires_at = timezone.now() + timedelta(seconds=wanted.duration_s)
    lease.save()
    return lease


def release(caller: Caller, workspace: Workspace, lease_id: UUID) -> None:
    caller.require("use", workspace.id)
    found(workspace.leases, "lease", pk=lease_id).delete()


async def awake_because(workspace: Workspace) -> list[str]:
    """List what keeps the workspace awake. Asking does not count as activity."""
    if workspace.state != State.RUNNING:
        return []
    reasons = await db(lambda: [str(lease) for lease in held(workspace)])
    try:
        answer = await agent_of(workspace).call("activity", timeout_s=_ANSWER_TIMEOUT_S)
        return [*Activity.model_validate(answer).busy, *reasons]
    except (MachineError, ValidationError):
        return reasons
