import base64
import json
import secrets

import pytest

from tests.support import temporary_workspace
from tests.support.api import Workspace, ok, refusal


@pytest.fixture(scope="module")
def lab(api, runtime):
    with temporary_workspace(api, runtime=runtime, image="code") as made:
        yield Workspace(api, made)


def cell(lab, code, **body):
    return ok(lab.post("/code", code=code, **body))


def value(lab, code, **body):
    result = cell(lab, code, **body)
    assert result["error"] is None, result
    return result["results"][-1]["text/plain"]


def test_variables_last_and_survive_a_suspend(lab):
    result = cell(lab, "import sys; x = 20; print('é'); print('no', file=sys.stderr)")
    assert (result["stdout"], result["stderr"], result["results"]) == ("é\n", "no\n", [])
    lab.nap()
    assert value(lab, "x + 1") == "21"


def test_an_error_has_its_parts(lab):
    error = cell(lab, "def divide(): return 1 / 0\ndivide()")["error"]
    assert (error["name"], error["value"]) == ("ZeroDivisionError", "division by zero")
    assert "divide()" in error["traceback"] and "\x1b" not in error["traceback"]


def test_tables_and_charts_come_as_pictures_and_as_data(lab):
    [table] = cell(lab, "import pandas; pandas.DataFrame({'a': [1, None]})")["results"]
    assert "<table" in table["text/html"]
    assert table["application/vnd.roost.table+json"]["data"] == [[1], [None]]
    [chart] = cell(lab, "import matplotlib.pyplot as plt; plt.plot([1, 2], [3, 5]); plt.show()")["results"]
    assert base64.b64decode(chart["image/png"]).startswith(b"\x89PNG")
    assert chart["application/vnd.roost.chart+json"]["plots"][0]["series"][0]["points"] == [[1, 3], [2, 5]]


def test_output_comes_while_the_code_runs(lab):
    code = "import os, time\nprint('early', flush=True)\nwhile not os.path.exists('go'): time.sleep(0.05)\n7"
    with lab.events("POST", "/code/stream", json={"code": code}) as events:
        assert "early" in next(event for event in events if event["type"] == "stdout")["text"]
        lab.write("go", b"")
        assert [event["type"] for event in events if event["type"] != "stdout"] == ["result", "end"]


@pytest.mark.parametrize(
    ("language", "define", "spin", "show"),
    [
        ("python", "kept = 42", "while True: pass", "print(kept)"),
        ("bash", "kept=42", "while :; do :; done", "echo $kept"),
        ("js", "let kept = await Promise.resolve(42)", "while (true);", "console.log(kept)"),
    ],
)
def test_a_timeout_interrupts_and_keeps_the_variables(lab, language, define, spin, show):
    assert cell(lab, define, language=language)["error"] is None
    result = cell(lab, spin, language=language, timeout_s=1)
    assert (result["reason"], result["state_lost"]) == ("timeout", False)
    assert cell(lab, show, language=language)["stdout"] == "42\n"


@pytest.mark.parametrize(
    ("language", "show"),
    [
        ("python", "import os; print(os.environ.get('LANG'), os.environ.get('NEW', ''))"),
        ("bash", 'echo "$LANG $NEW"'),
        ("js", "import { env as e } from 'process'\nconsole.log(e.LANG, e.NEW ?? '')"),
        ("ts", "import * as p from 'process'; const none: string = ''; console.log(p.env.LANG, p.env.NEW ?? none)"),
    ],
)
def test_variables_can_be_set_for_one_cell(lab, language, show):
    assert cell(lab, show, language=language, env={"LANG": "C", "NEW": "it's \"$é"})["stdout"] == "C it's \"$é\n"
    assert cell(lab, show, language=language)["stdout"] == "C.UTF-8 \n"


def test_contexts_are_apart_and_a_dead_kernel_is_reported(lab):
    name = ok(lab.post("/code/contexts", cwd="/tmp", env={"A": "b"}))["name"]
    cell(lab, "elsewhere = 1")
    assert value(lab, "import os; os.getcwd(), os.environ['A'], 'elsewhere' in dir()", context=name) == (
        "('/tmp', 'b', False)"
    )
    died = cell(lab, "os._exit(1)", context=name)
    assert (died["reason"], died["state_lost"], died["error"]["name"]) == ("kernel_died", True, "kernel_died")
    assert cell(lab, "1", context=name)["restarted"]
    ok(lab.delete(f"/code/contexts/{name}"))
    assert refusal(lab.post("/code", code="1", context=name)) == (404, "unknown_context")


def test_a_retry_does_not_run_twice(lab):
    cell(lab, "runs = []")
    key = secrets.token_hex(4)
    assert [value(lab, "runs.append(1); len(runs)", key=key) for _ in range(2)] == ["1", "1"]


def test_a_flood_keeps_both_ends(lab):
    result = cell(lab, "print('first'); print('x' * 3_000_000); print('last')")
    assert result["truncated"] and result["stdout"].startswith("first") and result["stdout"].endswith("last\n")


def test_any_installed_kernel_works_and_a_missing_one_is_named(lab, shared):
    assert refusal(lab.post("/code", code="1", language="other")) == (409, "no_kernel")
    spec = {"argv": ["python3", "-m", "ipykernel", "-f", "{connection_file}"], "language": "other", "display_name": "O"}
    lab.write(".local/share/jupyter/kernels/mine/kernel.json", json.dumps(spec).encode())
    assert value(lab, "1 + 1", language="other") == "2"
    assert "image `code`" in shared.post("/code", code="1").json()["message"]
