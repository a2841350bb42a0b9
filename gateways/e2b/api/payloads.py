"""Requests to the control plane about sandboxes, and how a sandbox looks in its answers."""

from typing import Any

from django.http import JsonResponse
from pydantic import Field

from accounts.callers import Caller
from gateways.conventions import Body, Json
from gateways.e2b import routing, sandboxes, tokens
from gateways.e2b.models import Grant, Sandbox
from gateways.e2b.network import Egress, Network
from gateways.e2b.sandboxes import DEFAULT_TIMEOUT_S
from gateways.e2b.wire import ENVD_VERSION, Seconds
from workspaces.lifecycle.states import State
from workspaces.schemas import MAX_VOLUMES


class Timeout(Body):
    timeout: Seconds = DEFAULT_TIMEOUT_S


class Sized(Timeout):
    cpu: int | None = Field(None, alias="cpuCount")
    memory_mib: int | None = Field(None, alias="memoryMB")

    @property
    def size(self) -> Json:
        return self.model_dump(include={"cpu", "memory_mib"}, exclude_none=True)


class Retention(Body):
    paused_retention_seconds: Seconds | None = None


class Internet(Body):
    allow_internet_access: bool | None = None


class AutoResume(Body):
    enabled: bool = False


class VolumeMount(Body):
    name: str
    path: str


class NewSandbox(Sized, Retention, Internet):
    template: str = Field("base", alias="templateID", max_length=200)
    auto_pause: bool | None = None
    auto_pause_memory: bool | None = None
    auto_resume: AutoResume | None = None
    network: Network | None = None
    metadata: dict[str, str] | None = None
    env_vars: dict[str, str] | None = None
    iam: dict[str, Any] | None = None
    volume_mounts: list[VolumeMount] | None = Field(None, max_length=MAX_VOLUMES)

    @property
    def on_expiry(self) -> str:
        return "delete" if not self.auto_pause else "stop" if self.auto_pause_memory is False else "suspend"


class Memory(Body):
    memory: bool | None = None


class Connect(Sized, Memory):
    pass


class Refresh(Body):
    duration: Seconds = 15


class NetworkUpdate(Egress, Internet):
    pass


def listing(items: list[Json], next_token: str | None = None) -> JsonResponse:
    return JsonResponse(items, safe=False, headers={"X-Next-Token": next_token} if next_token else {})


def _identity(sandbox: Sandbox) -> Json:
    return {
        "sandboxID": sandbox.id,
        "templateID": sandbox.template,
        "alias": sandbox.template,
        "clientID": "roost",
        "envdVersion": ENVD_VERSION,
        "domain": routing.domain(),
        "cpuCount": sandbox.workspace.cpu,
        "memoryMB": sandbox.workspace.memory_mib,
    }


def connection(caller: Caller, sandbox: Sandbox) -> Json:
    """Describe a sandbox for connecting to it. Only a caller who may use it gets its tokens."""
    if "use" not in caller.scopes:
        return _identity(sandbox)
    Grant.objects.bulk_create([Grant(sandbox=sandbox, key=caller.key)], ignore_conflicts=True)
    return _identity(sandbox) | {
        "envdAccessToken": tokens.issue_to(caller, "envd", sandbox.pk),
        "trafficAccessToken": tokens.issue_to(caller, "traffic", sandbox.pk),
    }


def summary(sandbox: Sandbox) -> Json:
    workspace = sandbox.workspace
    return _identity(sandbox) | {
        "state": "paused" if sandboxes.is_paused(workspace) else "running",
        "startedAt": workspace.created_at,
        "endAt": workspace.expires_at or workspace.moved_at,
        "diskSizeMB": workspace.disk_gib * 1024,
        "metadata": workspace.labels,
        "pausedRetentionSeconds": workspace.retention_s,
        "expiresAt": (workspace.delete_at or workspace.auto_delete_at) if sandboxes.is_paused(workspace) else None,
        "volumeMounts": [{"name": each.volume.name, "path": each.path} for each in workspace.attachments.all()],
    }


def detail(caller: Caller, sandbox: Sandbox) -> Json:
    workspace = sandbox.workspace
    shown = connection(caller, sandbox) | summary(sandbox)
    if sandboxes.is_paused(workspace):
        shown["pauseMode"] = "full" if workspace.wanted == State.SUSPENDED else "filesystem"
    on_timeout = "kill" if workspace.expiry_action == "delete" else "pause"
    return shown | {
        "allowInternetAccess": sandbox.internet,
        "network": sandbox.network,
        "lifecycle": {"autoResume": sandbox.auto_resume, "onTimeout": on_timeout},
    }
