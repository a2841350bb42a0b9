"""The official client, over HTTP and through `roost mcp`."""

import base64
import json
import re
import sys
from contextlib import asynccontextmanager

import httpx
import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from accounts.scopes import TOOLS
from roost.host.programs import CODE
from tests.support import eventually, temporary_workspace


@pytest.fixture(scope="module")
def team(new_team):
    team = new_team()
    with temporary_workspace(team.api, name="shared", image="code"):
        yield team


@asynccontextmanager
async def connected(stack, api_key, **options):
    headers = {"Authorization": f"Bearer {api_key}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=240, trust_env=False) as http,
        Client(streamable_http_client(f"{stack.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


def over_stdio(stack, api_key):
    env = {"ROOST_URL": stack.url, "ROOST_API_KEY": api_key}
    return Client(StdioServerParameters(command=sys.executable, args=["-m", "roost", "mcp"], env=env, cwd=CODE))


async def call(client, tool, /, fails=False, **arguments):
    if tool not in ("create_workspace", "list_workspaces"):
        arguments.setdefault("workspace", "shared")
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result.content
    return result.content[0].text


async def names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_old_and_new_clients_see_every_tool_that_a_key_can_name(stack, team, mode):
    async with connected(stack, team.api_key, mode=mode) as client:
        assert await names(client) == list(TOOLS)
        assert await call(client, "run_command", command="echo out; echo err >&2; exit 3") == (
            "Exit code 3.\n[stdout]\nout\n\n[stderr]\nerr\n"
        )


async def test_a_workspace_is_made_saved_restored_forked_and_deleted(stack, team):
    async with connected(stack, team.api_key) as client:
        made = json.loads(await call(client, "create_workspace", name="own", labels={"job": "trial"}))
        assert (made["state"], made["image"]) == ("running", "code")
        await call(client, "write_file", workspace="own", path="file", content="before")
        await call(client, "take_snapshot", workspace="own", name="good")
        assert "good" in await call(client, "list_snapshots", workspace="own")
        await call(client, "write_file", workspace="own", path="file", content="after")
        await call(client, "restore_snapshot", workspace="own", snapshot="good")
        [child] = json.loads(await call(client, "fork_workspace", workspace="own"))["workspaces"]
        assert "suspended" in await call(client, "set_workspace_state", workspace="own", action="suspend")
        assert json.loads(await call(client, "list_workspaces", labels=["job=trial"]))["total"] == 2
        for name in ("own", child["name"]):
            assert await call(client, "read_file", workspace=name, path="file") == "before"
            await call(client, "delete_workspace", workspace=name)
        assert "no workspace 'own'" in await call(client, "read_file", fails=True, workspace="own", path="file")


async def test_a_server_runs_on_is_shared_and_is_killed(stack, team):
    async with connected(stack, team.api_key) as client:
        await call(client, "write_file", path="site/index.html", content="served")
        await call(client, "run_command", command="cd site", session="web")
        begun = await call(client, "run_command", command="python3 -m http.server 8123", session="web", wait_s=0)
        url = httpx.URL(json.loads(await call(client, "share_port", port=8123))["url"])
        request = {"url": url.copy_with(host="127.0.0.1"), "headers": {"Host": url.netloc.decode()}, "trust_env": False}
        eventually(lambda: httpx.get(**request).text == "served")
        ended = await call(client, "check_command", command_id=re.search(r"command (\w+)", begun)[1], kill=True)
        assert ended.startswith("Exit code 137") and "GET / " in ended


async def test_code_keeps_its_variables_and_shows_pictures(stack, team):
    async with connected(stack, team.api_key) as client:
        code = "import matplotlib.pyplot as plt; n = 21; plt.plot([1, n]); plt.savefig('plot.png'); plt.show()"
        for tool, arguments in [("run_code", {"code": code, "timeout_s": 200}), ("read_file", {"path": "plot.png"})]:
            picture = (await client.call_tool(tool, {"workspace": "shared", **arguments})).content[-1]
            assert (picture.mime_type, base64.b64decode(picture.data)[:4]) == ("image/png", b"\x89PNG")
        assert await call(client, "run_code", code="n * 2") == "42"
        assert "ZeroDivisionError" in await call(client, "run_code", code="n / 0")
        assert len(await call(client, "run_code", code="print('x' * 500_000)")) < 41_000


async def test_files_are_edited_searched_and_read_in_pages(stack, team):
    async with connected(stack, team.api_key) as client:
        await call(client, "write_file", path="src/a.txt", content="one\r\ntwo\r\ntwo\r\n")
        assert "occurs 2 times" in await call(client, "edit_file", fails=True, path="src/a.txt", old="two", new="2")
        await call(client, "edit_file", path="src/a.txt", old="one\ntwo", new="1\n2")
        assert await call(client, "read_file", path="src/a.txt") == "1\r\n2\r\ntwo\r\n"
        assert "/home/user/src/a.txt:3:two" in await call(client, "search_files", path="src", pattern="t.o")
        assert (await call(client, "list_files", path="src")).endswith(" 11 /home/user/src/a.txt")

        await call(client, "write_file", path="long", content="x" + "€" * 20_000)
        page, _, rest = (await call(client, "read_file", path="long")).partition("\n")
        offset = int(re.search(r"\d+", rest)[0])
        assert page + await call(client, "read_file", path="long", offset=offset) == "x" + "€" * 20_000
        assert "not a text file" in await call(client, "read_file", fails=True, path="/bin/ls")
        assert "pth" in await call(client, "read_file", fails=True, pth="long")


async def test_a_key_gets_only_its_tools_and_nothing_outside_them(stack, team):
    def key(**body):
        return team.api.post("/keys", json={"name": "agent", **body}).json()["token"]

    limited = key(tools=["read_file", "list_files"])
    async with connected(stack, limited) as client:
        assert await names(client) == ["list_files", "read_file"]
        assert "no tool named run_command" in await call(client, "run_command", fails=True, command="true")
    with stack.client(limited) as rest:
        assert rest.post("/workspaces/shared/exec", json={"command": "true"}).json()["code"] == "tools_only"
        assert rest.get(f"{stack.url}/daytona/sandbox").status_code == 403
    async with connected(stack, key(scopes=["read"])) as client:
        assert await names(client) == ["list_workspaces", "list_snapshots"]
    assert team.api.post("/keys", json={"name": "agent", "tools": ["read_fiel"]}).status_code == 422


async def test_other_teams_other_sites_and_unknown_keys_are_refused(stack, team):
    id = team.api.get("/workspaces/shared").json()["id"]
    async with connected(stack, stack.api_key) as client:
        assert "not_found" in await call(client, "run_command", fails=True, workspace=id, command="true")
    assert team.api.post(f"{stack.url}/mcp", headers={"Origin": "https://example.com"}).status_code == 403
    assert httpx.post(f"{stack.url}/mcp", trust_env=False).status_code == 401


async def test_over_stdio(stack, team):
    key = team.api.post("/keys", json={"name": "editor"}).json()
    async with over_stdio(stack, key["token"]) as client:
        assert await names(client) == list(TOOLS)
        assert await call(client, "run_command", command="echo €") == "Exit code 0.\n[stdout]\n€\n"
        team.api.delete(f"/keys/{key['id']}").raise_for_status()
        with pytest.raises(MCPError, match="revoked"):
            await call(client, "list_workspaces")
