"""A workspace as its runtime and its agent see it."""

import secrets
import time
from collections.abc import Iterable
from typing import Any

from django.conf import settings

from machines import runtimes
from machines.cgroups import Cgroup
from machines.errors import GuestUnreachable
from machines.pressure import report
from machines.runtimes.base import Mount, Runtime, Spec, Status
from workspaces import network
from workspaces.agent.guests import RECONNECT_TIMEOUT_S, agent_of
from workspaces.lifecycle.states import State
from workspaces.models import Attachment, Workspace
from workspaces.models.workspaces import HARDWARE


def runtime_of(workspace: Workspace) -> Runtime:
    return runtimes.runtime(settings.LAYOUT, workspace.runtime)


def status_of(workspace: Workspace) -> Status:
    return runtime_of(workspace).status(str(workspace.id))


def is_frozen(workspace: Workspace) -> bool:
    """Whether a running guest is frozen whole for a shortage, so that its agent cannot answer."""
    return Cgroup(settings.LAYOUT, str(workspace.id)).is_held()


def mount_of(attachment: Attachment) -> Mount:
    return Mount(str(attachment.volume_id), attachment.path, attachment.read_only)


def spec_of(workspace: Workspace, attachments: Iterable[Attachment] = ()) -> Spec:
    assert workspace.slot is not None
    sizes = {name: getattr(workspace, name) for name in HARDWARE}
    mounts = tuple(map(mount_of, attachments))
    return Spec(str(workspace.id), workspace.slot, workspace.image_key, mounts=mounts, **sizes)


def setup_of(workspace: Workspace, secret_variables: dict[str, str]) -> dict[str, Any]:
    image = workspace.image_config
    return {
        "id": str(workspace.id),
        "run": workspace.run,
        "is_start": workspace.state == State.STARTING or workspace.source_id is not None,
        "hostname": workspace.hostname,
        "env": {**image.get("env", {}), **secret_variables, **workspace.env},
        "user": image.get("user", ""),
        "workdir": image.get("workdir", ""),
        "run_folders": image.get("run_folders", []),
        "memory_mib": workspace.memory_mib,
        "max_processes": workspace.max_processes,
        "services": workspace.services,
        "held": report.read(settings.LAYOUT).keeps_paused(str(workspace.id)),
        "entropy": secrets.token_hex(64),
        "time": time.time(),
    }


def set_up(workspace: Workspace) -> None:
    """Give the guest its clock, randomness, identity and settings. Until then it refuses all work."""
    agent = agent_of(workspace)

    def send() -> None:
        agent.call_blocking("setup", setup_of(workspace, network.connect(workspace, agent)))

    try:
        send()
    except GuestUnreachable:  # a relay that has just restarted has yet to greet it
        agent.wait_ready(RECONNECT_TIMEOUT_S, lambda: status_of(workspace) == Status.RUNNING)
        send()
