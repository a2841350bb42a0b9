"""A workspace as its runtime and its agent see it."""

import secrets
import time
from collections.abc import Iterable

from django.conf import settings

from machines import runtimes
from machines.errors import GuestUnreachable
from machines.runtimes.base import Mount, Runtime, Spec, Status
from workspaces import network
from workspaces.guests import PATIENCE_S, agent_of
from workspaces.models import Attachment, Workspace

_SIZES = ("cpu", "memory_mib", "disk_gib", "max_processes", "disk_io_mibps", "read_only_root", "scratch_mib")


def runtime_of(workspace: Workspace) -> Runtime:
    return runtimes.runtime(settings.LAYOUT, workspace.runtime)


def status_of(workspace: Workspace) -> Status:
    return runtime_of(workspace).status(str(workspace.id))


def mount_of(attachment: Attachment) -> Mount:
    return Mount(str(attachment.volume_id), attachment.path, attachment.read_only)


def spec_of(workspace: Workspace, attachments: Iterable[Attachment] = ()) -> Spec:
    assert workspace.slot is not None
    sizes = {name: getattr(workspace, name) for name in _SIZES}
    mounts = tuple(map(mount_of, attachments))
    return Spec(str(workspace.id), workspace.slot, workspace.image_key, mounts=mounts, **sizes)


def set_up(workspace: Workspace) -> None:
    """Give the guest its clock, randomness, identity and settings. Until then it refuses all work."""
    agent, image = agent_of(workspace), workspace.image_config

    def send() -> None:
        env = {**image.get("env", {}), **network.connect(workspace, agent), **workspace.env}
        args = {
            "id": str(workspace.id),
            "hostname": workspace.hostname,
            "env": env,
            "user": image.get("user", ""),
            "workdir": image.get("workdir", ""),
            "run_folders": image.get("run_folders", []),
            "memory_mib": workspace.memory_mib,
            "max_processes": workspace.max_processes,
            "services": workspace.services,
            "entropy": secrets.token_hex(64),
            "time": time.time(),
        }
        agent.call_blocking("setup", args)

    try:
        send()
    except GuestUnreachable:  # the relay may be restarting
        agent.wait_ready(PATIENCE_S, lambda: status_of(workspace) == Status.RUNNING)
        send()
