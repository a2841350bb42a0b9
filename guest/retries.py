"""Keeps a request that is sent again from running twice, where its first run may lie before this agent's time."""

from guest import workspace
from guest.registry import Refusal


def note_run(run: int, is_start: bool) -> None:
    """Take the workspace's `run` from a `setup`. It goes back only when a backup is restored."""
    known = workspace.current.remembers_from_run
    workspace.current.remembers_from_run = run if is_start or known is None else min(known, run)


def refuse_if_forgotten(first_sent_in_run: int | None) -> None:
    """Call it before starting work whose id is unknown here."""
    if first_sent_in_run is not None and first_sent_in_run < (workspace.current.remembers_from_run or 0):
        raise Refusal(
            "result_lost",
            "This was already sent to the workspace, which has booted or been restored since, so its result is lost. "
            "It was not run again. Check whether it took effect, and to run it anew, use a new key.",
        )
