"""Runs a workspace's set-up as a command in its guest, and follows it."""

from importlib import resources

from pydantic import ValidationError

from machines.errors import GuestError
from workspaces.agent.commands import text
from workspaces.agent.commands.schemas import Result
from workspaces.agent.guests import agent_of
from workspaces.lifecycle.transitions import Unchanged, changing
from workspaces.models import Setup, Workspace

TIMEOUT_S = 3600
_OUTPUT_BYTES = 32_000
_ANSWER_TIMEOUT_S = 10


def follow(workspace: Workspace) -> float:
    """Start the set-up's command, or record how it stands. Returns how many seconds to wait before the next look."""
    setup, agent = Setup.objects.get(workspace=workspace), agent_of(workspace)
    if setup.state not in Setup.UNFINISHED:
        return 1
    row, command_id = Setup.objects.filter(pk=setup.pk), f"setup-{workspace.id}-{setup.attempt}"
    try:
        if setup.state == Setup.State.WAITING:  # with its id, a second start only finds the first
            steps = resources.files("workspaces.agent.setup").joinpath("steps.sh").read_text()
            command = ["sh", "-c", steps, "setup", setup.git_url, setup.branch, setup.git_secret, setup.dotfiles_url]
            start = {"command": command, "stdin": setup.script, "merge_stderr": True, "timeout_s": TIMEOUT_S}
            agent.call_blocking("commands.start", start | {"id": command_id}, _ANSWER_TIMEOUT_S)
            row.update(state=Setup.State.RUNNING)
        look = {"id": command_id, "wait_s": 0.3, "max_output_bytes": _OUTPUT_BYTES}
        result = Result.model_validate(agent.call_blocking("commands.wait", look, _ANSWER_TIMEOUT_S))
    except GuestError as error:
        lost = error.code == "unknown_command"
        _end(workspace, "The workspace booted again before it was done." if lost else str(error))
    except ValidationError:
        _end(workspace, "The workspace's agent sent a reply that makes no sense.")
    else:
        row.update(output=_storable(text.result(result, "text").stdout, 2 * _OUTPUT_BYTES))
        if not result.running:
            _end(workspace, (result.message or f"It ended with status {result.exit_code}.") if result.exit_code else "")
    return 0


def _end(workspace: Workspace, error: str) -> None:
    error, state = _storable(error, 500), Setup.State.FAILED if error else Setup.State.DONE
    with changing(workspace) as change:
        if change.workspace.run != workspace.run:
            raise Unchanged
        Setup.objects.filter(workspace=workspace).update(state=state, error=error)
        change.workspace.setting_up = False
        change.note("setup", f"Its set-up failed. {error}" if error else "Its set-up is done.")


def _storable(said: str, most_characters: int) -> str:
    return said[:most_characters].replace("\0", "").encode(errors="replace").decode()
