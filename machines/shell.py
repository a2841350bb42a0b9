"""Runs the host's own programs. No shell is involved, so an argument is never interpreted."""

import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from machines.errors import MachineError

_REPORTED_CHARACTERS = 2000
_MEANWHILE_EVERY_S = 0.5


def run(
    *argv: str | int | Path,
    timeout_s: float = 60,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    pass_fds: Sequence[int] = (),
    ok: Sequence[int] = (0,),
    program: str = "",
    meanwhile: Callable[[], None] | None = None,
) -> str:
    """Run a program and return its output. An exit code outside `ok` raises, with the end of what the program said.

    Not for a program that leaves a child behind: the child would hold the output pipes open. Errors name `program`, for
    a command line that starts with a wrapper. `meanwhile` is called while it runs, and may raise to end it.
    """
    program = program or Path(str(argv[0])).name
    try:
        process = subprocess.Popen(
            [str(argument) for argument in argv],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            env=env,
            cwd=cwd,
            pass_fds=pass_fds,
        )
    except FileNotFoundError:
        raise MachineError(f"{argv[0]} is not installed on this host. `roost doctor` names the package.") from None
    with process:
        try:
            output, errors = _outputs(process, stdin, timeout_s, meanwhile)
        except subprocess.TimeoutExpired:
            raise MachineError(f"{program} did not finish within {timeout_s:g} s.") from None
        finally:
            process.kill()
    if process.returncode not in ok:
        said = (errors.strip() or output.strip())[-_REPORTED_CHARACTERS:]
        raise MachineError(f"{program} failed with code {process.returncode}: {said}")
    return output


def _outputs(
    process: subprocess.Popen[str], stdin: str, timeout_s: float, meanwhile: Callable[[], None] | None
) -> tuple[str, str]:
    deadline = time.monotonic() + timeout_s
    while meanwhile and time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(stdin, _MEANWHILE_EVERY_S)
        stdin = ""
        meanwhile()
    return process.communicate(stdin, deadline - time.monotonic())
