"""A workspace as Daytona's SDK expects a sandbox."""

from gateways.conventions import Json
from gateways.daytona import inputs, sandboxes, wire
from gateways.daytona.models import Sandbox
from workspaces.lifecycle.states import State
from workspaces.models import ImageBuild, Workspace

STATES: dict[str, str] = {
    State.STARTING: "starting",
    State.RUNNING: "started",
    State.SUSPENDING: "pausing",
    State.SUSPENDED: "paused",
    State.RESUMING: "resuming",
    State.STOPPING: "stopping",
    State.STOPPED: "stopped",
    State.ARCHIVING: "archiving",
    State.ARCHIVED: "archived",
    State.UNARCHIVING: "restoring",
    State.DELETING: "destroying",
    State.DELETED: "destroyed",
    State.FAILED: "error",
    State.LOST: "error",
}


def shown(workspace: Workspace) -> Json:
    sandbox, state = sandboxes.of(workspace), STATES[workspace.state]
    idle_minutes = -(-workspace.idle_timeout_s // 60)
    networks, domains = inputs.allow_lists(workspace.network)
    return _common(sandbox) | {
        "name": workspace.name,
        "snapshot": workspace.image,
        "user": workspace.image_config.get("user") or "root",
        "env": workspace.env,
        "labels": workspace.labels,
        "networkBlockAll": workspace.network.get("mode") == "none",
        "networkAllowList": networks or None,
        "domainAllowList": domains or None,
        "cpu": workspace.cpu,
        "memory": -(-workspace.memory_mib // 1024),
        "disk": workspace.disk_gib,
        "state": state,
        "errorReason": workspace.reason if state == "error" else None,
        "recoverable": workspace.state == State.FAILED,
        "autoStopInterval": idle_minutes * sandbox.stops_when_idle,
        "autoPauseInterval": idle_minutes * (not sandbox.stops_when_idle),
        "autoArchiveInterval": (workspace.archive_after_s or 0) // 60,
        "autoDestroyAt": workspace.expires_at if workspace.on_expiry == "delete" else None,
        "volumes": [{"volumeId": each.volume_id, "mountPath": each.path} for each in workspace.attachments.all()],
        "createdAt": workspace.created_at,
        "updatedAt": workspace.moved_at,
    }


def awaiting_image(sandbox: Sandbox, build: ImageBuild, state: str = "") -> Json:
    wanted = inputs.SandboxIn(**sandbox.order)
    return _common(sandbox) | {
        "name": wanted.name or str(sandbox.id),
        "user": "",
        "env": wanted.env,
        "labels": wanted.labels,
        "networkBlockAll": bool(wanted.network_block_all),
        **{name: getattr(wanted, name) or 0 for name in ("cpu", "memory", "disk")},
        "state": state or ("building_snapshot" if build.pending else "build_failed"),
        "errorReason": build.reason or None,
        "createdAt": sandbox.created_at,
        "updatedAt": build.ended_at or sandbox.created_at,
    }


def _common(sandbox: Sandbox) -> Json:
    return {
        "id": sandbox.id,
        "organizationId": sandbox.team_id,
        "public": sandbox.public,
        "autoDeleteInterval": sandbox.auto_delete_minutes,
        "target": "roost",
        "gpu": 0,
        "kvm": False,
        "toolboxProxyUrl": wire.url("toolbox"),
    }
