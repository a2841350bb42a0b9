"""Runs the host's own programs. No shell is involved, so an argument is never interpreted."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from machines.errors import MachineError

_REPORTED_CHARACTERS = 2000


def run(
    *argv: str | int | Path,
    timeout_s: float = 60,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    pass_fds: Sequence[int] = (),
    ok: Sequence[int] = (0,),
    program: str = "",
) -> str:
    """Return the program's output. An exit code outside `ok` raises, with the end of what the program said.

    Not for a program that leaves a child behind: the child would hold the output pipes open. Errors name `program`,
    for a command line that starts with a wrapper.
    """
    program = program or Path(str(argv[0])).name
    try:
        done = subprocess.run(
            [str(argument) for argument in argv],
            input=stdin,
            capture_output=True,
            errors="replace",
            timeout=timeout_s,
            env=env,
            cwd=cwd,
            pass_fds=pass_fds,
        )
    except FileNotFoundError:
        raise MachineError(f"{argv[0]} is not installed on this host. `roost doctor` names the package.") from None
    except subprocess.TimeoutExpired:
        raise MachineError(f"{program} did not finish within {timeout_s:g} s.") from None
    if done.returncode not in ok:
        said = (done.stderr.strip() or done.stdout.strip())[-_REPORTED_CHARACTERS:]
        raise MachineError(f"{program} failed with code {done.returncode}: {said}")
    return done.stdout
