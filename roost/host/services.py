"""Roost's own processes. Those that handle a guest's bytes get no way to the database and no secret."""

import json
import os
import stat
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from machines.layout import Layout
from roost.host import environment, users
from roost.host.errors import HostError
from roost.host.programs import CODE, PATH, Program

WORKER_THREADS = 16


def _python(name: str, user: users.User, env: Mapping[str, str], *arguments: str, data: Path | None = None) -> Program:
    if user == users.ROOT:
        env = {**os.environ, "PATH": f"{PATH}:{os.environ.get('PATH', PATH)}", "PYTHONPATH": str(CODE), **env}
    return Program(name, [sys.executable, "-P", "-m", *arguments], user, env, [*_installation(), *filter(None, [data])])


def _installation() -> list[Path]:
    """Roost's code and its Python. A folder that is itself closed, as `mktemp -d` makes them, counts by its entries."""
    if not Path(__file__).stat().st_mode & stat.S_IROTH:
        raise HostError(f"Roost's unprivileged processes cannot read its code. Run: chmod -R o+rX {CODE} {sys.prefix}")
    paths: list[Path] = []
    for folder in {CODE, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()}:
        paths += [folder] if folder.stat().st_mode & stat.S_IXOTH else folder.glob("[!.]*")
    return paths


def relay(layout: Layout) -> Program:
    return _python("relay", users.RELAY, environment.inherited("ROOST_LOG_"), "machines.relay", str(layout.data_dir))


def egress(layout: Layout, url: str) -> Program:
    env = environment.inherited("ROOST_LOG_") | environment.inherited("ROOST_EGRESS_") | {"ROOST_URL": url}
    return _python("egress", users.EGRESS, env, "machines.network.egress", str(layout.data_dir))


def pressure(layout: Layout) -> Program:
    return _python("pressure", users.ROOT, {}, "machines.pressure", str(layout.data_dir))


def web(layout: Layout, settings: Mapping[str, str], address: str, port: int) -> Program:
    arguments = ["--host", address, "--port", str(port)]
    return _python("web", users.WEB, settings, "roost.web.server", *arguments, data=layout.uploads)


def ssh(settings: Mapping[str, str], address: str) -> Program:
    return _python("ssh", users.WEB, settings, "terminals.ssh", address, settings["ROOST_SSH_PORT"])


def peer_gateway(settings: Mapping[str, str], plan: Mapping[str, Any]) -> Program:
    return _python(
        "door", users.PEER_GATEWAY, {**settings, "PEER_GATEWAY_PLAN": json.dumps(plan)}, "roost.host.peer_gateway"
    )


def archive(folder: Path, socket: Path) -> Program:
    return _python("archive", users.ROOT, {}, "machines.archive.server", str(folder), str(socket))


def worker(settings: Mapping[str, str]) -> Program:
    """The Celery worker.

    Work for no host in particular stays on the first, since a host that is cut off would take it along.
    """
    queues = f"--queues=host.{settings['ROOST_HOST_NAME']}{'' if 'ROOST_JOINED' in settings else ',celery'}"
    pool = ["--pool=threads", f"--concurrency={WORKER_THREADS}"]
    alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]  # workers have nothing to tell each other
    env = {**settings, "C_FORCE_ROOT": "1", "CELERY_SKIP_CHECKS": "1"}
    return _python(
        "worker", users.ROOT, env, "celery", "--app=roost.celery", "--quiet", "worker", queues, *pool, *alone
    )


def beat(layout: Layout, settings: Mapping[str, str]) -> Program:
    folder = users.folder(layout.data_dir / "beat", users.WEB, 0o700)
    arguments = ["--app=roost.celery", "--quiet", "beat", f"--schedule={folder}/schedule"]
    return _python("beat", users.WEB, {**settings, "CELERY_SKIP_CHECKS": "1"}, "celery", *arguments, data=folder)


def once(name: str, settings: Mapping[str, str], *module_and_arguments: str) -> Program:
    """A job for root that ends by itself."""
    return _python(name, users.ROOT, settings, *module_and_arguments)
