"""docker-compose.yml without a Docker engine: its schema, and its commands as plain processes on loopback."""

import contextlib
import json
import re
import secrets
import signal
import subprocess
import sys

import pytest
import yaml

from roost.host import databases, folders, users
from roost.host.programs import CODE, Program
from roost.host.supervisor import Supervisor
from tests.support import run, scratch, temporary_workspace
from tests.support.stack import Stack, free_port

COMPOSE = CODE / "docker-compose.yml"


def test_the_file_fits_the_compose_schema():
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema=vendor.compose-spec", COMPOSE]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


@contextlib.contextmanager
def servers(services, postgres_port, redis_port):
    """What the two images would run, ready once their health checks pass."""
    layout = scratch.new_layout()
    folders.prepare(layout)
    supervisor = Supervisor(layout)
    home = users.folder(layout.data_dir / "postgres", users.DATABASE, 0o700)
    programs = databases.postgres_programs(home / "data")
    postgres, redis = services["postgres"], services["redis"]
    script = """
        printf %s "$POSTGRES_PASSWORD" >"$2/password"
        "$1/initdb" -D "$2/data" -U "$POSTGRES_USER" --pwfile="$2/password" --auth=scram-sha-256 --no-sync
        echo "CREATE DATABASE $POSTGRES_USER" | "$1/postgres" --single -D "$2/data" postgres
        exec "$1/postgres" -D "$2/data" -k "$2" -h 127.0.0.1 -p "$3"
    """

    def healthy(service, *flags):
        _, program, *arguments = service["healthcheck"]["test"]
        env = {"PATH": f"{programs}:/usr/bin", **service["environment"]}
        return subprocess.run([program, *flags, *arguments], env=env, capture_output=True).returncode == 0

    try:
        argv = ["sh", "-ec", script, "postgres", programs, home, postgres_port]
        supervisor.start(Program("postgres", argv, users.DATABASE, postgres["environment"], stop_signal=signal.SIGINT))
        argv = [*redis["command"], "--bind", "127.0.0.1", "--port", redis_port]
        supervisor.start(Program("redis", argv, users.DATABASE))
        supervisor.wait_until("postgres", lambda: healthy(postgres, "-p", postgres_port))
        supervisor.wait_until("redis", lambda: healthy(redis, "-p", redis_port))
        yield
    finally:
        supervisor.stop_all()
        scratch.remove(layout)


@pytest.mark.slow
def test_its_commands_run_a_workspace():
    postgres_port, redis_port = str(free_port()), str(free_port())
    text = re.sub(r"\$\{ROOST_DB_PASSWORD[^}]*\}", f"p{secrets.token_hex(24)}", COMPOSE.read_text())
    text = text.replace("@postgres:5432", f"@127.0.0.1:{postgres_port}")
    services = yaml.safe_load(text.replace("@redis:6379", f"@127.0.0.1:{redis_port}"))["services"]
    command = json.loads(re.search(r"^CMD (.*)", (CODE / "Dockerfile").read_text(), re.M)[1])
    assert command[:2] == ["roost", "up"]
    flags = [flag.replace("0.0.0.0", "127.0.0.1") for flag in command[2:]]

    with servers(services, postgres_port, redis_port), Stack(services["roost"]["environment"], flags=flags) as stack:
        with stack.client() as api, temporary_workspace(api) as workspace:
            assert run(api, workspace, "echo hello")["stdout"] == "hello\n"
        assert not databases.cluster_folder(stack.layout).exists()
        assert f":{redis_port}/" in stack.env["REDIS_URL"]
