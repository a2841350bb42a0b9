"""`roost up`: bring a host up, keep it up, and take it down in order."""

import contextlib
import fcntl
import http.client
import json
import os
import shutil
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from machines import artifacts, cgroups, store
from machines.layout import FORMAT, Layout
from roost.host import cluster, databases, environment, folders, installation, services
from roost.host.console import make_output_private, say, step
from roost.host.errors import HostError
from roost.host.supervisor import Supervisor

PREPARE_TIMEOUT_S = 3600
SUSPEND_TIMEOUT_S = 600
DEFAULT_SSH_PORT = 2222


@dataclass(frozen=True)
class Listener:
    address: str
    port: int

    @property
    def local_address(self) -> str:
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.address, self.address)

    @property
    def url(self) -> str:
        host = f"[{self.local_address}]" if ":" in self.address else self.local_address
        return f"http://{host}:{self.port}"

    def require_free(self, flag: str = "--port") -> None:
        family = socket.AF_INET6 if ":" in self.address else socket.AF_INET
        try:
            socket.create_server((self.address, self.port), family=family).close()
        except OSError as error:
            advice = f"Choose another with {flag} or --host."
            raise HostError(f"Cannot listen on {self.address} port {self.port}: {error.strerror}. {advice}") from None

    def accepts(self) -> bool:
        with contextlib.suppress(OSError), socket.create_connection((self.local_address, self.port), timeout=30):
            return True
        return False

    def answers(self) -> bool:
        with contextlib.closing(http.client.HTTPConnection(self.local_address, self.port, timeout=30)) as connection:
            try:
                connection.request("GET", "/healthz", headers={"Host": "localhost"})
                return connection.getresponse().status == 200
            except (OSError, http.client.HTTPException):
                return False


def up(
    layout: Layout,
    listener: Listener,
    url: str,
    preview_url: str,
    ssh_port: int | None,
    connect_hosts: Callable[[], None],
) -> None:
    """Run until a signal asks for a stop. `connect_hosts` joins other hosts, or lets them join this one."""
    with _sole_owner(layout), contextlib.ExitStack() as undo, contextlib.suppress(KeyboardInterrupt):
        _interrupt_on_signals()
        reloading = threading.Event()
        signal.signal(signal.SIGUSR2, lambda *_: reloading.set())
        _check_format(layout)
        folders.prepare(layout)
        supervisor = Supervisor(layout, say)
        supervisor.end_leftovers()
        undo.callback(_release, layout)
        undo.callback(supervisor.stop_all)
        listener.require_free()
        connect_hosts()
        settings = environment.for_django(layout, url) | {"ROOST_PREVIEW_URL": preview_url}
        settings |= cluster.shared_settings(layout)
        settings["ROOST_SSH_PORT"] = str(_free_ssh_port(listener, ssh_port))
        _start(layout, supervisor, listener, settings)
        undo.callback(_suspend_workspaces, supervisor, settings)
        _supervise(supervisor, reloading)


def _supervise(supervisor: Supervisor, reloading: threading.Event) -> None:
    while not reloading.is_set():
        supervisor.poll()
        time.sleep(0.2)
    say("Restarting with the code that is now installed. Workspaces keep running.")
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    supervisor.stop_all()
    os.execv(sys.executable, sys.orig_argv)


@contextlib.contextmanager
def databases_only(layout: Layout, *, restoring: bool = False, adopting: bool = False) -> Iterator[dict[str, str]]:
    """Start only the databases and the store, for a job on a stopped Roost's data folder. Yields the settings."""
    with _sole_owner(layout), contextlib.ExitStack() as undo:
        _check_format(layout, restoring=restoring)
        folders.prepare(layout)
        supervisor = Supervisor(layout, say)
        supervisor.end_leftovers()
        undo.callback(_release, layout)
        undo.callback(supervisor.stop_all)
        settings = environment.for_django(layout, "http://localhost")
        databases.start(layout, supervisor, settings["DATABASE_URL"], settings["REDIS_URL"])
        store.ensure(layout)
        if restoring:
            installation.require_restored_pair(layout, settings)
        elif not adopting:
            installation.require_pair(layout, settings)
        yield settings
        if restoring:  # the backup may be from before the id
            installation.bind(layout, settings)


def adopt(layout: Layout) -> None:
    if not layout.secrets.exists():
        raise HostError(f"Roost has never been started in {layout.data_dir}. Give the --data-dir of `roost up`.")
    if cluster.has_joined(layout):
        raise HostError("This host has joined another, and can only use that one's database.")
    with databases_only(layout, adopting=True) as settings:
        installation.adopt(layout, settings)
    say(f"{layout.data_dir} and the database are now a pair. Run: roost up --data-dir {layout.data_dir}")


def is_running(layout: Layout) -> bool:
    with contextlib.suppress(HostError), _sole_owner(layout):
        return False
    return True


def _free_ssh_port(web: Listener, wanted: int | None) -> int:
    """Choose the SSH gateway's port, or 0 for none. A port that is taken is an error only if it was asked for."""
    port = DEFAULT_SSH_PORT if wanted is None else wanted
    try:
        if port == web.port:
            raise HostError(f"SSH and the web server cannot share port {port}. Choose another with --ssh-port.")
        if port:
            Listener(web.address, port).require_free("--ssh-port")
    except HostError as error:
        if wanted:
            raise
        say(f"The SSH gateway stays off. {error}")
        return 0
    return port


def _start(layout: Layout, supervisor: Supervisor, listener: Listener, settings: dict[str, str]) -> None:
    joined = cluster.has_joined(layout)
    with step("Connecting to the first host" if joined else "Starting PostgreSQL and Redis"):
        if joined:
            cluster.start_peer_gateway(layout, supervisor, settings)
        databases.start(layout, supervisor, settings["DATABASE_URL"], settings["REDIS_URL"], joined=joined)
    with step("Checking that the data folder and the database belong together"):
        store.ensure(layout)
        installation.require_pair(layout, settings)
        installation.bind(layout, settings)
    environment.announce(layout, settings)
    with step("Preparing the guest kernel, tools and images") as progress:
        supervisor.start(services.pressure(layout))
        artifacts.ensure(layout, progress)
    supervisor.start(services.relay(layout))
    supervisor.start(services.egress(layout, settings["ROOST_URL"]))
    with step("Updating the database and probing the runtimes"):
        supervisor.wait_until("relay", layout.relay_socket.exists)
        if joined:
            job = services.once("Probing the runtimes", settings, "django", "register_host", "--skip-checks")
            job.run(supervisor.log("prepare"), PREPARE_TIMEOUT_S)
        else:
            credentials = _prepare_database(layout, supervisor, settings)
            cluster.start_peer_gateway(layout, supervisor, settings)
    with step("Starting the web server and the worker"):
        supervisor.start(services.worker(settings))
        if not joined:
            supervisor.start(services.beat(layout, settings))
        supervisor.start(services.web(layout, settings, listener.address, listener.port))
        if ssh_port := int(settings["ROOST_SSH_PORT"]):
            supervisor.start(services.ssh(settings, listener.address))
            supervisor.wait_until("ssh", Listener(listener.address, ssh_port).accepts)
        supervisor.wait_until("web", listener.answers)
    if joined:
        say(f"\nThis is the host {settings['ROOST_HOST_NAME']} of the Roost at {settings['ROOST_URL']}")
    else:
        environment.write_client(layout, settings["ROOST_URL"], credentials["api_key"])
        say(f"\nRoost is up at {settings['ROOST_URL']}")
        if make_output_private():
            say(f"  Sign in (the link works once): {credentials['signin_url']}")
        else:
            say(f"  For a sign-in link, run:       sudo roost manage --data-dir {layout.data_dir} bootstrap")
        say(f"  For the API and the SDKs:      source {environment.client_file(layout)}")
    say(f"  Logs:                          {layout.logs}")
    say("Ctrl-C suspends the running workspaces and stops.")


def _prepare_database(layout: Layout, supervisor: Supervisor, settings: dict[str, str]) -> dict[str, str]:
    """Migrate the database, and return the first admin's API key and a sign-in link.

    The database holds only a key's hash, so client.env keeps the key.
    """
    api_key = environment.read_client(layout).get("ROOST_API_KEY")
    result = layout.secrets / "bootstrap.json"
    job = services.once(
        "Preparing the database", settings, "roost.host.prepare", str(result), *["--new-key"] * (not api_key)
    )
    job.run(supervisor.log("prepare"), PREPARE_TIMEOUT_S)
    credentials = {"api_key": api_key} | json.loads(result.read_text())
    result.unlink()
    return credentials


def _suspend_workspaces(supervisor: Supervisor, settings: dict[str, str]) -> None:
    say("Suspending the running workspaces...")
    supervisor.stop("web", "ssh")  # so that no request wakes one again
    job = services.once("Suspending workspaces", settings, "django", "suspend_all", "--skip-checks")
    job.run(supervisor.log("suspend"), SUSPEND_TIMEOUT_S, meanwhile=supervisor.poll)


def _release(layout: Layout) -> None:
    """Unmount the store, and remove the socket folder unless guests that are frozen in place need their streams."""
    environment.withdraw(layout)
    store.release(layout)
    cgroups.remove_parent(layout)
    if not any((layout.sockets / "guests").iterdir()):
        shutil.rmtree(layout.sockets, ignore_errors=True)


@contextlib.contextmanager
def _sole_owner(layout: Layout) -> Iterator[None]:
    folders.pid_folder(layout).mkdir(parents=True, exist_ok=True)
    with (folders.pid_folder(layout) / "up.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            advice = "Stop it, or choose another folder with --data-dir."
            raise HostError(f"Another `roost up` is already running on {layout.data_dir}. {advice}") from None
        yield


def _check_format(layout: Layout, *, restoring: bool = False) -> None:
    if folders.restore_marker(layout).exists() and not restoring:
        raise HostError(f"The restore into {layout.data_dir} did not finish. Run `roost restore` again.")
    path = layout.data_dir / "format"
    if not path.exists():
        environment.write_private(path, f"{FORMAT}\n")
    elif (found := path.read_text(errors="replace").strip()) != str(FORMAT):
        advice = "Upgrade Roost, or choose another folder with --data-dir."
        raise HostError(f"{layout.data_dir} has format {found[:20]!r}, and this Roost reads format {FORMAT}. {advice}")


def _interrupt_on_signals() -> None:
    """Turn the first stop signal into KeyboardInterrupt, and ignore later ones.

    sudo and `timeout` deliver one Ctrl-C twice, and a stop should run to its end.
    """
    stopping = False

    def interrupt(*_: object) -> None:
        nonlocal stopping
        if not stopping:
            stopping = True
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # not under nohup
        signal.signal(signal.SIGHUP, interrupt)
