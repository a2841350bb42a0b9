"""What one team can take of the web server, through the whole application in this process."""

import asyncio
import json
import threading
from uuid import UUID, uuid4

import httpx
import pytest

from accounts import keys, teams
from accounts.callers import Caller
from billing import defaults
from common import clients
from common.db import db
from roost.asgi import application
from roost.web.shares import FairShares
from workspaces.agent.guests import Guest
from workspaces.models import Workspace

DEEP = b'{"labels":' * 600 + b"0" + b"}" * 600
WIDE = json.dumps(dict.fromkeys(range(100_000), 0)).encode()
NOISY, QUIET = uuid4(), uuid4()


def client_of(served, **options):
    return httpx.AsyncClient(transport=httpx.ASGITransport(served), base_url="http://localhost", **options)


@pytest.fixture
def key(transactional_db):
    defaults.install()
    owner = Caller(*teams.create_user_with_team("owner@example.com", None, "Acme"), "owner")
    return keys.create(owner, "test", scopes=owner.scopes)[1]


@pytest.mark.parametrize("body", [DEEP, WIDE], ids=["deep", "wide"])
@pytest.mark.parametrize(
    "path", ["/api/v1/workspaces", "/api/v1/workspaces/any/exec", "/sandboxes", "/daytona/sandbox", "/mcp"]
)
async def test_every_way_in_refuses_a_body_of_the_wrong_shape(key, path, body):
    headers = {"Authorization": f"Bearer {key}", "X-API-Key": key, "Content-Type": "text/plain"}
    async with client_of(application, headers=headers) as client:
        response = await client.post(path, content=body)
    assert response.status_code == 413 and "JSON" in response.text and "at most" in response.text


async def test_the_rest_of_a_wide_body_is_not_read(key):
    async def pieces():
        for start in range(0, len(WIDE), 10_000):
            read.append(start)
            yield WIDE[start : start + 10_000]

    read = []
    async with client_of(application, headers={"Authorization": f"Bearer {key}"}) as client:
        assert (await client.post("/api/v1/workspaces", content=pieces())).status_code == 413
    assert len(read) < 5


@pytest.mark.parametrize("path", ["/api/v1/workspaces", "/v2/sandboxes", "/daytona/sandbox", "/files"])
async def test_a_query_with_too_many_parameters_is_refused(key, path):
    async with client_of(application, headers={"Authorization": f"Bearer {key}", "X-API-Key": key}) as client:
        response = await client.get(f"{path}?signature=x{'&a=b' * 5000}")
    assert response.status_code == 413 and "1000 parameters" in response.text


async def test_a_form_with_too_many_fields_is_refused(key):
    async with client_of(application, cookies={"roost_csrf": "a" * 32}) as client:
        response = await client.post("/accounts/login/", data=dict.fromkeys(map(str, range(5000)), "x"))
    assert response.status_code == 400


class Probe:
    """An application in which the key is a team's id. Each request is noted, and `/wait` waits to be released."""

    def __init__(self):
        self.started, self.released = [], asyncio.Event()
        self.client = client_of(FairShares(self))

    async def __call__(self, scope, receive, send):
        self.started.append(team := UUID(dict(scope["headers"])[b"x-api-key"].decode()))
        clients.identify(team)
        if scope["path"] == "/wait":
            await self.released.wait()
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body"})

    def get(self, team, path="/"):
        return asyncio.create_task(self.client.get(path, headers={"X-API-Key": str(team)}))


async def test_a_request_does_not_wait_behind_another_teams_flood():
    probe = Probe()
    await asyncio.gather(probe.get(NOISY), probe.get(QUIET))
    probe.started.clear()
    await asyncio.gather(*[probe.get(NOISY) for _ in range(300)], probe.get(QUIET))
    assert len(probe.started) == 301 and probe.started.index(QUIET) < 150


async def test_a_team_has_a_limit_on_requests_in_progress(settings):
    settings.ROOST_TEAM_CONNECTIONS = 3
    probe = Probe()
    await probe.get(NOISY)
    waiting = [probe.get(NOISY, "/wait") for _ in range(3)]
    refused = await probe.get(NOISY)
    assert (refused.status_code, refused.json()["code"]) == (429, "too_many_requests")
    assert refused.headers["Retry-After"] == "1"
    assert (await probe.get(QUIET)).status_code == 200
    probe.released.set()
    await asyncio.gather(*waiting)
    assert (await probe.get(NOISY)).status_code == 200


async def test_a_visitor_of_a_teams_public_preview_cannot_use_up_its_requests(settings):
    async def application(scope, receive, send):
        if scope["path"] == "/preview":
            Guest(None, Workspace(team_id=QUIET))
        elif scope["path"] == "/login":
            arrived.set()
            await released.wait()
        else:
            clients.identify(QUIET)
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body"})

    settings.ROOST_TEAM_CONNECTIONS = 1
    client, arrived, released = client_of(FairShares(application)), asyncio.Event(), asyncio.Event()
    visitor, member = {"Cookie": "any=thing"}, {"X-API-Key": "key"}
    await client.get("/", headers=member)
    await client.get("/preview", headers=visitor)
    waiting = asyncio.create_task(client.get("/login", headers=visitor))
    await arrived.wait()
    reply = await client.get("/", headers=member)
    released.set()
    await waiting
    assert reply.status_code == 200


async def test_a_team_cannot_take_all_of_the_databases_threads():
    async def as_team(team, job):
        clients.current.set(clients.Client("", team))
        return await db(job)

    gate = threading.Event()
    stuck = [asyncio.create_task(as_team(NOISY, gate.wait)) for _ in range(40)]
    try:
        assert await asyncio.wait_for(asyncio.create_task(as_team(QUIET, lambda: 42)), 10) == 42
    finally:
        gate.set()
        await asyncio.gather(*stuck)
