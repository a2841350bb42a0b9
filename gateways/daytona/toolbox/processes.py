"""Commands and programs that run to their end."""

import json
import re
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, Literal

from ninja import Router

from accounts.callers import ApiRequest
from common.api import Text
from common.errors import Conflict
from gateways import charts
from gateways.conventions import Body, Json
from gateways.daytona.sandboxes import reach
from gateways.daytona.toolbox import TOOLBOX
from workspaces.agent.commands import running, text
from workspaces.agent.commands.schemas import Channel, ExecIn, OutputIn, Result
from workspaces.agent.guests import Guest

router = Router()

PAGE_BYTES = 2**20
MAX_OUTPUT_BYTES = 16 * PAGE_BYTES

_RUN_PYTHON = files(__package__).joinpath("run_python.py").read_text()
# CommonJS where it can be, so that both `require` and `import` work. Top-level await needs a module.
_RUN_TYPESCRIPT = """source=$(cat) type=commonjs
script=$(printf %s "$source" | esbuild --loader=ts --format=cjs 2>/dev/null) ||
    { type=module; script=$(printf %s "$source" | esbuild --loader=ts) || exit; }
printf %s "$script" | node --input-type=$type - "$@"
"""


class Run(Body):
    envs: dict[str, str] | None = None
    timeout: int | None = None


class Execution(Run):
    command: str
    cwd: str | None = None


class Program(Run):
    code: str
    language: Literal["python", "javascript", "typescript"]
    argv: list[str] | None = None


async def output_of(guest: Guest, result: Result, stream: Channel) -> str:
    """Return one stream of a command's output: whole up to the limit, and past that only both ends."""
    shown: str = getattr(text.result(result), stream)
    size_bytes = getattr(result, f"{stream}_bytes")
    if not getattr(result, f"{stream}_dropped_bytes") or size_bytes > MAX_OUTPUT_BYTES:
        return shown
    data = bytearray()
    for offset in range(0, size_bytes, PAGE_BYTES):
        page = await running.output(guest, result.id, OutputIn(stream=stream, offset=offset, limit_bytes=PAGE_BYTES))
        data += page.data
    return data.decode(errors="replace") if len(data) >= size_bytes else shown


async def _run(request: ApiRequest, id: str, run: Run, **command: Any) -> Json:
    wanted = ExecIn(
        env=run.envs or {}, timeout_s=run.timeout or None, merge_stderr=True, max_output_bytes=PAGE_BYTES, **command
    )
    guest = await reach(request.auth, id)
    result = await running.run(guest, wanted)
    if result.reason == "timeout":
        raise Conflict(f"The command was killed at its timeout of {run.timeout} s.", code="timeout")
    why = f"\n{result.message}\n" if result.reason == "oom" else ""
    return {"exitCode": result.exit_code, "result": await output_of(guest, result, "stdout") + why}


@router.post(f"{TOOLBOX}/process/execute")
async def execute(request: ApiRequest, id: Text, wanted: Execution) -> Json:
    return await _run(request, id, wanted, command=wanted.command, cwd=wanted.cwd or None)


@router.post(f"{TOOLBOX}/process/code-run")
async def run_program(request: ApiRequest, id: Text, wanted: Program) -> Json:
    mark = secrets.token_hex(16)
    runner = {
        "python": ["python3", "-u", "-c", _RUN_PYTHON, mark],
        "javascript": ["node", "-"],
        "typescript": ["sh", "-c", _RUN_TYPESCRIPT, "sh"],
    }[wanted.language]
    answer = await _run(request, id, wanted, command=[*runner, *(wanted.argv or [])], stdin=wanted.code)
    pieces = re.split(f"{mark}(.*)\n", answer["result"])
    found = [chart for line in pieces[1::2] if (chart := _chart(line))]
    return answer | {"result": "".join(pieces[::2]), "artifacts": {"charts": found}}


def _chart(line: str) -> Json | None:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        shown = json.loads(line, parse_constant=lambda _: None)
        chart = charts.translate(shown["figure"]) or {"type": "unknown", "elements": []}
        return _typed(chart) | {"png": shown["png"]}
    return None


def _typed(part: Json) -> Json:
    """Convert a chart for Daytona's SDK, which wants a bar's value as text, and points and ticks only as numbers."""
    if part.get("type") == "superchart":
        part["type"] = "composite_chart"
    if "value" in part:
        part["value"] = str(part["value"])
    if "points" in part:
        part["points"] = [list(map(_number, point)) for point in part["points"] if None not in point]
    for name in part.keys() & {"x_ticks", "y_ticks"}:
        part[name] = list(map(_number, part[name]))
    if "elements" in part:
        part["elements"] = list(map(_typed, part["elements"]))
    return part


def _number(value: float | str) -> float:
    return datetime.fromisoformat(value).replace(tzinfo=UTC).timestamp() if isinstance(value, str) else value
