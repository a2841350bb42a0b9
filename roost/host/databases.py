"""A private PostgreSQL and Redis. They listen on Unix sockets in a folder that only root and the web account enter."""

import shutil
import signal
from pathlib import Path

import psycopg
import redis

from machines.layout import Layout
from roost.host import users
from roost.host.errors import HostError
from roost.host.programs import PATH, Program
from roost.host.supervisor import Supervisor

POSTGRES_VERSIONS = Path("/usr/lib/postgresql")
MAX_CONNECTIONS = 1000
"""Room for the pools of other hosts."""
CREATE_DATABASE = "CREATE ROLE roost LOGIN CREATEDB;\nCREATE DATABASE roost OWNER roost;\n"


def postgres_url(layout: Layout) -> str:
    return f"postgres:///roost?user=roost&host={socket_folder(layout)}"


def redis_url(layout: Layout) -> str:
    return f"unix://{socket_folder(layout)}/redis.sock"


def cluster_folder(layout: Layout) -> Path:
    return layout.data_dir / "postgres" / "data"


def start(layout: Layout, supervisor: Supervisor, postgres: str, broker: str, *, joined: bool = False) -> None:
    """Start the private server behind each URL, or check that the operator's own, or the first host's, answers."""
    if postgres == postgres_url(layout) and not joined:
        start_postgres(layout, supervisor)
    elif problem := postgres_problem(postgres):
        raise HostError(f"Cannot reach the PostgreSQL in DATABASE_URL: {problem}")
    if broker == redis_url(layout) and not joined:
        start_redis(layout, supervisor)
    elif problem := redis_problem(broker):
        raise HostError(f"Cannot reach the Redis in REDIS_URL: {problem}")


def start_postgres(layout: Layout, supervisor: Supervisor, *options: str) -> None:
    cluster = cluster_folder(layout)
    users.folder(cluster.parent, users.DATABASE, 0o700)
    users.folder(socket_folder(layout), users.DATABASE, 0o750)
    programs = postgres_programs(cluster)
    if not cluster.exists():
        _create_cluster(cluster, programs, supervisor.log("postgres"))
    argv: list[str | Path] = [
        programs / "postgres",
        "-D",
        cluster,
        "-k",
        socket_folder(layout),
        "--listen_addresses=",
        *options,
    ]
    argv += [f"--max_connections={MAX_CONNECTIONS}"]
    # SIGINT is PostgreSQL's clean shutdown that does not wait for clients to leave.
    supervisor.start(Program("postgres", argv, users.DATABASE, needs=[cluster], stop_signal=signal.SIGINT))
    supervisor.wait_until("postgres", lambda: not postgres_problem(postgres_url(layout)))


def start_redis(layout: Layout, supervisor: Supervisor) -> None:
    """Start the private Redis. It saves nothing: what is lost with it, the sweep finds again."""
    folder = users.folder(socket_folder(layout), users.DATABASE, 0o750)
    options = ["--port", "0", "--unixsocket", f"{folder}/redis.sock", "--unixsocketperm", "660", "--save", ""]
    supervisor.start(Program("redis", [redis_program(), *options], users.DATABASE))
    supervisor.wait_until("redis", lambda: not redis_problem(redis_url(layout)))


def postgres_problem(url: str) -> str:
    """Why the server does not answer, or nothing if it does."""
    try:
        psycopg.connect(url, connect_timeout=5).close()
    except psycopg.Error as error:
        return str(error).strip()
    return ""


def redis_problem(url: str) -> str:
    try:
        with redis.Redis.from_url(url, socket_connect_timeout=5, socket_timeout=5, retry=None) as client:
            client.ping()
    except (redis.RedisError, ValueError) as error:
        return str(error)
    return ""


def postgres_programs(cluster: Path) -> Path:
    """The programs of the version that made the cluster, or of the newest one for a new cluster."""
    installed = {path.parts[-3]: path.parent for path in POSTGRES_VERSIONS.glob("*/bin/postgres")}
    if not installed:
        raise HostError("PostgreSQL is not installed. Run scripts/setup, or set DATABASE_URL.")
    version = (cluster / "PG_VERSION").read_text().strip() if cluster.exists() else max(installed, key=float)
    if version not in installed:
        raise HostError(f"{cluster} was made by PostgreSQL {version}. Install postgresql-{version}, or run pg_upgrade.")
    return installed[version]


def redis_program() -> str:
    if program := shutil.which("redis-server", path=PATH):
        return program
    raise HostError("Redis is not installed. Run scripts/setup, or set REDIS_URL.")


def socket_folder(layout: Layout) -> Path:
    return layout.sockets / "databases"


def _create_cluster(cluster: Path, programs: Path, log: Path) -> None:
    """Make PostgreSQL's data folder, whole or not at all.

    Clients can sign in only as `roost`, which is no superuser and so cannot run programs.
    """
    script = """
        set -e; rm -rf "$2.new"
        "$1/initdb" --pgdata="$2.new" --username=postgres --auth=reject --encoding=UTF8 --locale=C.UTF-8 --no-sync
        printf %s "$3" | "$1/postgres" --single -D "$2.new" --exit_on_error=on postgres
        echo "local all roost trust" > "$2.new/pg_hba.conf"
        "$1/initdb" --pgdata="$2.new" --sync-only
        mv "$2.new" "$2"
    """
    argv: list[str | Path] = ["sh", "-c", script, "initdb", programs, cluster, CREATE_DATABASE]
    Program("initdb", argv, users.DATABASE, needs=[cluster.parent]).run(log, timeout_s=300)
