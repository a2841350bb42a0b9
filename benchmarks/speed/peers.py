"""SWE-ReX, terminado and ttyd. Each hands out an unsandboxed shell, so each listens on loopback behind a secret."""

import os
import secrets
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import httpx

from machines.waiting import wait_until
from roost.host.programs import CODE
from tests.support.stack import free_port

_TERMINADO = """
import sys, terminado, tornado.ioloop, tornado.web
shells = terminado.UniqueTermManager(shell_command=["bash", "--norc"])
routes = [(f"/{sys.argv[2]}", terminado.TermSocket, {"term_manager": shells})]
tornado.web.Application(routes).listen(int(sys.argv[1]), "127.0.0.1")
tornado.ioloop.IOLoop.current().start()
"""


@contextmanager
def swe_rex() -> Iterator[httpx.Client]:
    port, secret = free_port(), secrets.token_hex(16)
    with (
        _serving(
            port, _program("python", "swerex-remote"), "--host=127.0.0.1", f"--port={port}", f"--auth-token={secret}"
        ),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers={"X-API-Key": secret}, trust_env=False) as client,
    ):
        yield client


@contextmanager
def terminado() -> Iterator[str]:
    port, secret = free_port(), secrets.token_hex(16)
    with _serving(port, _program("python", "python"), "-c", _TERMINADO, str(port), secret):
        yield f"ws://127.0.0.1:{port}/{secret}"


@contextmanager
def ttyd() -> Iterator[str]:
    port, secret = free_port(), secrets.token_hex(16)
    options = ("--interface=127.0.0.1", f"--port={port}", f"--base-path=/{secret}", "--writable")
    with _serving(port, shutil.which("ttyd") or _program("ttyd", "ttyd"), *options, "bash", "--norc"):
        yield f"ws://127.0.0.1:{port}/{secret}/ws"


def _program(folder: str, name: str) -> Path:
    path = Path(os.environ.get("ROOST_CACHE_DIR") or CODE / ".cache") / "peers" / folder / "bin" / name
    if not path.exists():
        raise SystemExit(f"{path} is missing. Run scripts/install-peers.")
    return path


@contextmanager
def _serving(port: int, *argv: str | Path) -> Iterator[None]:
    def listens() -> bool:
        with closing(socket.socket()) as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(listens, 60, f"{argv[0]} did not start.")
            yield
        finally:
            server.terminate()
