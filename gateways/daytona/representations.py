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
    idle_minutes, stops = _minutes(workspace.idle_timeout_s), workspace.on_idle == "stop"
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
        "autoStopInterval": idle_minutes * stops,
        "autoPauseInterval": idle_minutes * (not stops),
        "autoDeleteInterval": _minutes(workspace.delete_after_stop_s),
        "autoArchiveInterval": (workspace.archive_after_s or 0) // 60,
        "autoDestroyAt": workspace.expires_at if workspace.expiry_action == "delete" else None,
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
        "autoDeleteInterval": _minutes(inputs.seconds_or_never(wanted.auto_delete_interval)),
        "state": state or ("building_snapshot" if build.pending else "build_failed"),
        "errorReason": build.reason or None,
        "createdAt": sandbox.created_at,
        "updatedAt": build.ended_at or sandbox.created_at,
    }


def _minutes(seconds: int | None) -> int:
    return inputs.NEVER if seconds is None else -(-seconds // 60)


def _common(sandbox: Sandbox) -> Json:
    return {
        "id": sandbox.id,
        "organizationId": sandbox.team_id,
        "public": sandbox.public,
        "target": "roost",
        "gpu": 0,
        "kvm": False,
        "toolboxProxyUrl": wire.url("toolbox"),
    }
