"""Seeds: a guest of one image and size that has booted and run a command, saved before any workspace had it.

Restoring one is quicker than booting. They are a cache, kept in their image's folder so that they go with it.
"""

import json
import logging
import os
import threading
import time
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from uuid import UUID, uuid4

from django.conf import settings

from machines import artifacts, store
from machines.artifacts import cache
from machines.errors import GuestError, MachineError
from machines.network import links
from machines.runtimes.base import Runtime
from workspaces import names
from workspaces.agent.guests import agent_of
from workspaces.hosts import pools
from workspaces.models import Workspace
from workspaces.worker.machine import runtime_of, setup_of, spec_of

log = logging.getLogger(__name__)

KEPT = 16
CACHED_S = 600

_asked_before: set[Path] = set()
_cached: dict[tuple[Path, int], ExitStack] = {}
_caching = threading.Lock()


def create(workspace: Workspace) -> None:
    """Make the machine of a new workspace that has no volumes. An image that is used only once is not worth a seed."""
    runtime, spec, seed = runtime_of(workspace), spec_of(workspace), _folder(workspace)
    with suppress(MachineError, OSError):  # there is none, or it has just been evicted
        os.utime(seed)
        runtime.create(spec, seed)
        _keep_cached(runtime, seed)
        return
    runtime.create(spec)
    if runtime.capabilities.saves_memory and seed in _asked_before:
        runtime.start(spec)
        warm_up(workspace)
        try:
            _save(workspace, seed)
        except (MachineError, OSError) as error:
            log.warning("Could not save a seed of %s: %s", workspace.image_key, error)
    _asked_before.add(seed)


def uncache_unused() -> float:
    """Drop the seeds that are gone or unused from the host's cache. Returns how long to wait before the next turn."""
    with _caching:
        for seed, inode in list(_cached):
            with suppress(FileNotFoundError):
                if (found := seed.stat()).st_ino == inode and time.time() - found.st_mtime < CACHED_S:
                    continue
            _cached.pop((seed, inode)).close()
    return 5


def discard(workspace: Workspace) -> None:
    """Delete a seed whose memory no longer fits, as after an upgrade of QEMU."""
    with _locked(), suppress(FileNotFoundError):
        cache.evict(_folder(workspace))


def warm_up(workspace: Workspace, as_id: UUID | None = None) -> None:
    """Fill the caches that a first request would wait for. The guest learns nothing of the workspace but its shape."""
    blank = Workspace(id=as_id or uuid4(), memory_mib=workspace.memory_mib, max_processes=workspace.max_processes)
    names.give(blank, None)
    blank.image_config, agent = workspace.image_config, agent_of(workspace)
    has_card = runtime_of(workspace).capabilities.network_interface
    link = links.for_guest(str(blank.id), private_network=False) if has_card else None
    with suppress(GuestError):  # an image with no shell, say: its workspaces will hear of it
        agent.call_blocking("network.configure", {"hostname": blank.hostname, "link": link})
        agent.call_blocking("setup", setup_of(blank, {}))
        agent.call_blocking("commands.warm")
    agent.call_blocking("quiesce")


def _keep_cached(runtime: Runtime, seed: Path) -> None:
    with _caching, ExitStack() as held:
        if (key := (seed, seed.stat().st_ino)) not in _cached:
            held.enter_context(runtime.caching(seed))
            _cached[key] = held.pop_all()


def _save(workspace: Workspace, seed: Path) -> None:
    runtime, spec = runtime_of(workspace), spec_of(workspace)
    with _locked():
        if seed.exists():
            return
        for old in sorted(settings.LAYOUT.image("").glob("*/seed-*"), key=os.path.getmtime)[: 1 - KEPT]:
            cache.evict(old)
        if store.has_room(settings.LAYOUT, 2**30):
            with runtime.paused(spec):
                runtime.copy(spec, seed)


def _folder(workspace: Workspace) -> Path:
    layout = settings.LAYOUT
    recipe = (pools.shape_of(workspace), artifacts.tools(layout).name, artifacts.kernel(layout).name)
    return (
        layout.image(workspace.image_key)
        / f"seed-{cache.digest(*recipe, json.dumps(workspace.image_config, sort_keys=True))}"
    )


def _locked() -> AbstractContextManager[None]:
    return cache.locked(settings.LAYOUT.store / "seeds")
