"""`roost mcp` from the client alone. The tools themselves are tested with their gateway."""

import json
import subprocess

import pytest
from mcp import Client, StdioServerParameters

from tests.support import eventually, run
from tests.support.stack import free_port


def message(method, params, **id):
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **id}).encode() + b"\n"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_old_and_new_clients_can_call_a_tool(roost, name, mode):
    program, *arguments = roost.argv("mcp")
    async with Client(StdioServerParameters(command=program, args=arguments, env=roost.env), mode=mode) as client:
        assert "Roost" in client.instructions
        result = await client.call_tool("run_command", {"workspace": name, "command": "echo €"})
        assert result.content[0].text == "Exit code 0.\n[stdout]\n€\n"
        assert (await client.call_tool("żółć", {})).is_error


def test_a_long_call_holds_up_no_other_and_can_be_cancelled(api, roost, workspace, name):
    call = {"name": "run_command", "arguments": {"workspace": name, "command": "sleep 7031"}}
    with subprocess.Popen(roost.argv("mcp"), env=roost.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(message("tools/call", call, id=1) + message("tools/list", {}, id=2))
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["id"] == 2
        eventually(lambda: run(api, workspace, "pgrep -fx 'sleep 7031'")["exit_code"] == 0)
        rest, _ = process.communicate(message("notifications/cancelled", {"requestId": 1}), timeout=20)
    assert (process.returncode, rest) == (0, b"")
    run(api, workspace, "kill $(pgrep -fx 'sleep 7031')")


def test_bad_lines_and_an_outage_fail_only_themselves(logged_out):
    lines = b"not json\r\n\n[]\n" + message("tools/list", {}, id="last").strip()
    said = logged_out("mcp", stdin=lines, ROOST_URL=f"http://127.0.0.1:{free_port()}", ROOST_API_KEY="key")
    answers = [json.loads(line) for line in said.splitlines()]
    assert [(each["id"], each["error"]["code"]) for each in answers] == [(None, -32700)] * 2 + [("last", -32603)]
