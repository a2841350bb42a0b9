"""Tools that run commands and code."""

from mcp import types
from pydantic import Field

from accounts.callers import Caller
from gateways.mcp.registry import MAX_TEXT_CHARACTERS, Answer, Content, text
from gateways.mcp.workspaces import InWorkspace
from workspaces.agent import guests
from workspaces.agent.code import cells
from workspaces.agent.code.schemas import CodeIn
from workspaces.agent.commands import running, schemas
from workspaces.agent.commands.text import result as as_text
from workspaces.agent.fields import Name, Path

MAX_RESULTS = 20
_OUTPUT_BYTES = MAX_TEXT_CHARACTERS * 2 // 5  # for each of two streams, with room for the rest
_PICTURES = ("image/png", "image/jpeg")


def _report(raw: schemas.Result) -> str:
    result = as_text(raw)
    ending = f"Still running, as command {result.id}." if result.running else f"Exit code {result.exit_code}."
    streams = [f"[{name}]\n{output}" for name in ("stdout", "stderr") if (output := getattr(result, name))]
    return "\n".join([f"{ending} {result.message}".strip(), *streams])


class RunCommand(InWorkspace):
    """Run a shell command in a workspace, and get its exit code and output. Long output keeps its start and its end.
    A command that outlasts `wait_s`, such as a server or a build, runs on: follow it with check_command."""

    destructive = True

    command: str
    cwd: Path | None = None
    session: Name | None = Field(None, description="Run in a lasting shell of this name, which keeps cd and variables")
    stdin: str = ""
    wait_s: int = Field(45, ge=0, le=3600)

    async def run(self, caller: Caller) -> Answer:
        guest = await guests.reach(caller, self.workspace)
        command = await running.start(guest, schemas.StartIn(**self.model_dump(exclude={"workspace", "wait_s"})))
        waiting = schemas.WaitIn(wait_s=self.wait_s, max_output_bytes=_OUTPUT_BYTES)
        return _report(await running.wait(guest, command.id, waiting))


class CheckCommand(InWorkspace):
    """Get the output so far of a command that was still running. Can wait for its end, or kill it."""

    destructive = True

    command_id: str = Field(max_length=256)
    wait_s: int = Field(0, ge=0, le=3600)
    kill: bool = False

    async def run(self, caller: Caller) -> Answer:
        guest = await guests.reach(caller, self.workspace)
        if self.kill:
            await running.kill(guest, self.command_id)
        waiting = schemas.WaitIn(wait_s=self.wait_s, max_output_bytes=_OUTPUT_BYTES)
        return _report(await running.wait(guest, self.command_id, waiting))


class RunCode(InWorkspace):
    """Run code as in a notebook: variables last between calls, and the last expression's value is shown.
    Matplotlib figures come back as images. Needs the image `code`, or ipykernel."""

    destructive = True

    code: str
    language: str = Field("python", description="python, javascript, typescript or bash")
    timeout_s: int = Field(45, ge=1, le=3600)

    async def run(self, caller: Caller) -> Answer:
        guest = await guests.reach(caller, self.workspace)
        cell = await cells.run(guest, CodeIn(**self.model_dump(exclude={"workspace"})))
        words, pictures = [cell.stdout, cell.stderr], list[Content]()
        for bundle in cell.results[:MAX_RESULTS]:
            if kind := next((kind for kind in _PICTURES if kind in bundle), None):
                pictures.append(types.ImageContent(type="image", mime_type=kind, data=str(bundle[kind]).strip()))
            else:
                words.append(str(bundle.get("text/plain", "")))
        if len(cell.results) > MAX_RESULTS:
            words.append(f"[{len(cell.results) - MAX_RESULTS} more results are not shown.]")
        if cell.error:
            words.append(cell.error.traceback or f"{cell.error.name}: {cell.error.value}")
        if cell.reason == "timeout":
            words.append(f"[It was interrupted after {self.timeout_s} s. Raise timeout_s.]")
        if cell.state_lost:
            words.append("[The interpreter ended, so its variables are gone.]")
        return [text("\n".join(filter(None, words)) or "[No output.]"), *pictures]
