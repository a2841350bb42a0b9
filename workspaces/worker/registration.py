"""Telling the database what this host can do."""

import os
from dataclasses import asdict

from django.conf import settings

from machines import artifacts, runtimes, store
from machines.cgroups import MIB
from workspaces.hosts import pools
from workspaces.models import Host, Image


def register() -> Host:
    """Record this host's size, runtimes and built-in images.

    Leaves `last_seen_at` alone: until the worker has looked, it is when this host's guests last surely ran.
    """
    layout = settings.LAYOUT
    found = {name: runtimes.runtime(layout, name) for name in runtimes.NAMES}
    facts = {
        "cpu": len(os.sched_getaffinity(0)),
        "memory_mib": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // MIB,
        "free_bytes": store.free_bytes(layout),
        "keeps_spares": True,
        "runtimes": {
            name: {**asdict(runtime.probe()), "capabilities": asdict(runtime.capabilities)}
            for name, runtime in found.items()
        },
    }
    is_new = not Host.objects.filter(name=settings.ROOST_HOST_NAME, memory_mib__gt=0).exists()  # or it has only joined
    host, _ = Host.objects.update_or_create(name=settings.ROOST_HOST_NAME, defaults=facts)
    for name, image in artifacts.builtin_images(layout).items():
        config = {"env": image.env, "user": image.user, "workdir": image.workdir}
        defaults = {"key": image.key, "config": config, "size_bytes": image.size_bytes}
        Image.objects.update_or_create(team=None, name=name, defaults=defaults)
    host.spares.update(ready=False)  # they may have the agent of an earlier version
    if is_new:
        pools.create_defaults(host)
    return host
