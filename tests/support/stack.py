"""A real `roost up` in a data folder of its own."""

import json
import secrets
import signal
import socket
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import httpx

from roost.host import environment, folders
from roost.host.programs import CODE
from tests.support import scratch

START_TIMEOUT_S = 900  # the first start on a machine builds the images

NEW_TEAM = """
    import json
    from accounts import keys, teams
    from accounts.callers import Caller
    from billing.models import Account

    user, team = teams.create_user_with_team({email!r}, {password!r}, {name!r})
    team.memberships.update(role={role!r})
    Account.objects.filter(team=team).update(overrides={{"weak_isolations": ["emulated", "container"]}})
    caller = Caller(user, team, {role!r})
    print(json.dumps({{"team_id": str(team.id), "api_key": keys.create(caller, "test", scopes=caller.scopes)[1]}}))
"""


@dataclass
class Team:
    api: httpx.Client
    api_key: str
    team_id: str
    email: str
    password: str


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Stack:
    """`with Stack() as stack:` starts one, and afterwards destroys its guests and its data folder.

    `env` and `flags` add to those of `roost up`, `netns` names a network namespace for it, and `roost` is the command.
    """

    def __init__(self, env=None, netns=None, roost=(sys.executable, "-m", "roost"), cwd=CODE, flags=()):
        self.layout = scratch.new_layout()
        self.data_dir = self.layout.data_dir
        self.port, self.ssh_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None
        self.cwd = cwd
        self._flags = flags
        # nsenter, because `ip netns exec` would also hide the stack's mounts and cgroups from the test.
        self._roost = [*(["nsenter", f"--net=/run/netns/{netns}"] if netns else []), *roost]
        self._environ = scratch.clean_environment() | {"ROOST_POOL_SIZE": "0"} | (env or {})

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, kind, *_):
        if kind:
            print(scratch.log_tails(self.layout))
        self.close()

    def start(self, *verb):
        """Also after `stop` or a kill, on the same folder and port. `verb` stands in for `up`."""
        self.layout.logs.mkdir(parents=True, exist_ok=True)
        command = [
            "setpriv",
            "--pdeathsig=TERM",
            *self._roost,
            *(verb or ["up"]),
            f"--ssh-port={self.ssh_port}",
            *self._flags,
            f"--data-dir={self.data_dir}",
            f"--port={self.port}",
        ]
        with (self.layout.logs / "up.log").open("wb") as log:
            self.process = subprocess.Popen(
                command, env=self._environ, cwd=self.cwd, stdout=log, stderr=log, start_new_session=True
            )
        deadline = time.monotonic() + START_TIMEOUT_S
        while "Ctrl-C" not in self.output:
            assert self.running and time.monotonic() < deadline, (
                f"roost up did not start\n{scratch.log_tails(self.layout)}"
            )
            time.sleep(0.1)
        self.client_env = environment.read_client(self.layout)
        self.api_key = self.client_env.get("ROOST_API_KEY")
        return self

    def stop(self, how=signal.SIGINT):
        """Returns the exit status."""
        self.process.send_signal(how)
        return self.process.wait(300)

    def close(self):
        try:
            if self.running and "Ctrl-C" in self.output:
                self.manage("destroy_all", "--skip-checks")
        finally:
            if self.running:
                self.stop()
            scratch.remove(self.layout)

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def output(self):
        """What `roost up` has printed since its last start."""
        return (self.layout.logs / "up.log").read_text()

    @property
    def env(self):
        """The environment of the stack's Django processes."""
        entries = Path(f"/proc/{self.pid('web')}/environ").read_text().split("\0")
        return dict(entry.split("=", 1) for entry in entries if entry)

    def pid(self, name):
        return int((folders.pid_folder(self.layout) / f"{name}.pid").read_text())

    def roost(self, *arguments, env=None):
        """Run a `roost` command to its end, in the stack's environment."""
        return subprocess.run(
            [*self._roost, *arguments],
            env=self._environ | (env or {}),
            cwd=self.cwd,
            capture_output=True,
            text=True,
            timeout=300,
        )

    def manage(self, *arguments):
        """Run a management command, and return what it printed."""
        done = self.roost("manage", f"--data-dir={self.data_dir}", *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def python(self, code):
        """Run ORM code in the stack's database, and return what it printed."""
        return self.manage("shell", "--no-imports", "--command", textwrap.dedent(code))

    def client(self, api_key=None):
        """On /api/v1, as the first admin unless another key is given."""
        headers = {"Authorization": f"Bearer {api_key or self.api_key}"}
        return httpx.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=240, trust_env=False)

    def new_team(self, role="owner"):
        """Unlike a team that an admin makes, it may use every isolation."""
        name, password = f"team-{secrets.token_hex(4)}", secrets.token_urlsafe(16)
        email = f"{name}@example.com"
        made = json.loads(self.python(NEW_TEAM.format(email=email, password=password, name=name, role=role)))
        return Team(self.client(made["api_key"]), email=email, password=password, **made)
