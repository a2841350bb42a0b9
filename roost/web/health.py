"""Whether the web server lives, and whether all that a request may need is there. Neither takes a credential."""

import asyncio
import socket
from collections.abc import Awaitable
from datetime import timedelta

import redis
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.http import HttpRequest, JsonResponse
from django.utils import timezone

from common.db import db
from machines.pressure import report
from workspaces.models import Host

TIMEOUT_S = 3
WORKER_SILENCE = timedelta(seconds=15)


async def healthz(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


async def readyz(request: HttpRequest) -> JsonResponse:
    results = await checks()
    ready = all(results.values())
    return JsonResponse({"status": "ok" if ready else "unavailable", "checks": results}, status=200 if ready else 503)


async def checks() -> dict[str, bool]:
    aside = asyncio.to_thread  # the database's threads may all be waiting for it
    probes = {"database": db(_database), "redis": aside(_redis), "worker": db(_worker), "relay": aside(_relay)}
    probes |= {"store": aside(_store), "memory": aside(_memory)}
    return dict(zip(probes, await asyncio.gather(*map(_passes, probes.values())), strict=True))


async def _passes(probe: Awaitable[bool]) -> bool:
    try:
        return await asyncio.wait_for(probe, TIMEOUT_S)
    except (OSError, DatabaseError, redis.RedisError):
        return False


def _database() -> bool:
    connection.ensure_connection()
    return connection.is_usable()


def _redis() -> bool:
    timeouts = {"socket_connect_timeout": TIMEOUT_S, "socket_timeout": TIMEOUT_S}
    with redis.Redis.from_url(settings.REDIS_URL, retry=None, **timeouts) as client:
        return bool(client.ping())


def _worker() -> bool:
    return Host.objects.filter(name=settings.ROOST_HOST_NAME, last_seen_at__gt=timezone.now() - WORKER_SILENCE).exists()


def _store() -> bool:
    return report.read(settings.LAYOUT).disk == report.Disk.OK


def _memory() -> bool:
    return not report.read(settings.LAYOUT).short_of_memory


def _relay() -> bool:
    with socket.socket(socket.AF_UNIX) as relay:
        relay.settimeout(TIMEOUT_S)
        relay.connect(str(settings.LAYOUT.relay_socket))
    return True
