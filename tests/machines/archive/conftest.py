import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support import eventually
from tests.support.stack import free_port


def seaweedfs():
    """Debian has no S3 server that runs by itself, so this one comes from conda-forge."""
    prefix = Path(os.environ["ROOST_CACHE_DIR"]) / "seaweedfs"
    if not shutil.which("weed") and not (prefix / "bin/weed").exists():
        assert shutil.which("micromamba"), "Put SeaweedFS's `weed`, or micromamba to install it with, on the PATH."
        install = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "-c", "conda-forge", "seaweedfs"]
        subprocess.run(install, check=True, timeout=600)
    return shutil.which("weed") or prefix / "bin/weed"


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The environment for the bucket `roost` of a real S3 server on loopback, which checks signatures."""
    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    env = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "roost-test",
        "AWS_SECRET_ACCESS_KEY": os.urandom(12).hex(),
        "AWS_REGION": "us-east-1",
    }
    master = free_port()
    ports = {"master.port": master, "s3.port": port} | {name: free_port() for name in ("volume.port", "filer.port")}
    grpc = {f"{name}.grpc": free_port() for name in ports}
    flags = [f"-{name}={number}" for name, number in (ports | grpc).items()]
    command = [seaweedfs(), "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}", *flags]
    command += ["-master.volumeSizeLimitMB=512", "-volume.max=40", "-master.telemetry=false", "-s3.port.iceberg=0"]
    with (folder / "log").open("wb") as log:
        server = subprocess.Popen(command, env=env, cwd=folder, stdout=log, stderr=log, start_new_session=True)

    def has_bucket():
        assert server.poll() is None, (folder / "log").read_text()[-2000:]
        with contextlib.suppress(httpx.TransportError):
            filer = f"http://127.0.0.1:{ports['filer.port']}"
            httpx.get(env["AWS_ENDPOINT_URL"], trust_env=False)
            return httpx.post(f"{filer}/buckets/roost/", trust_env=False).is_success

    try:
        eventually(has_bucket, 120)
        yield env
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        shutil.rmtree(folder)
