"""A host program: what to run, as whom, and with what in sight."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from roost.host import expose_paths, users
from roost.host.errors import HostError

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
CODE = Path(__file__).resolve().parents[2]
"""The checkout, or the site-packages that a wheel went into."""


@dataclass(frozen=True)
class Program:
    name: str
    argv: Sequence[str | Path]
    user: users.User = users.ROOT
    env: Mapping[str, str] = field(default_factory=dict)
    needs: Sequence[Path] = ()
    """What it must reach, even under a folder that is closed to its user."""
    stop_signal: signal.Signals = signal.SIGTERM

    def start(self, log: Path) -> subprocess.Popen[bytes]:
        """Start the program in a session of its own.

        That keeps the terminal's Ctrl-C away from it, so that things can stop in order.
        """
        with open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
            return subprocess.Popen(
                self._command(),
                env={"PATH": PATH, "LANG": "C.UTF-8", "PYTHONPATH": str(CODE), **self.env},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                umask=0o022,
            )

    def run(self, log: Path, timeout_s: float, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Run the program to its end, and raise if it fails or takes too long."""
        deadline = time.monotonic() + timeout_s
        process = self.start(log)
        try:
            while process.poll() is None:
                if time.monotonic() > deadline:
                    raise HostError(f"{self.name} took more than {timeout_s:.0f} s. {tail(log)}")
                meanwhile()
                time.sleep(0.05)
            if process.returncode:
                raise HostError(f"{self.name} failed. {tail(log)}")
        finally:
            process.kill()
            process.wait()

    def _command(self) -> list[str | Path]:
        """The command line, with the wrappers that drop privileges.

        Each wrapper replaces itself with the next, so the pid stays the program's own.
        """
        command: list[str | Path] = ["setpriv", f"--pdeathsig={self.stop_signal.name}"]
        if self.user == users.ROOT:
            return [*command, *self.argv]
        gids = self.user.gids
        command += [f"--reuid={self.user.uid}", f"--regid={gids[0]}", f"--groups={','.join(map(str, gids))}"]
        command += ["--no-new-privs", "--bounding-set=-all", *self.argv]
        if any(map(expose_paths.closed_ancestor, self.needs)):
            return [sys.executable, "-S", "-m", expose_paths.__name__, *self.needs, "--", *command]
        return command


def tail(log: Path, size_bytes: int = 3000) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - size_bytes))
        return f"The end of {log}:\n{file.read().decode(errors='replace').strip()}"
