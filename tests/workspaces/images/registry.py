"""Docker's own registry, on loopback."""

import contextlib
import json
import socket
import subprocess

import httpx

from tests.support import eventually
from tests.support.stack import free_port
from tests.workspaces.images import making

LOGIN = {"username": "alice", "password": "right-password"}
_HTPASSWD = "alice:$2b$04$25OPM52z0iT4OT3o7PSqmOudNNwJfq36FY9UklXtBbqGiu83FReDe"


class Registry:
    def __init__(self, folder, port):
        self.folder, self.address = folder, f"127.0.0.1:{port}"
        self.http = httpx.Client(base_url=f"http://{self.address}/v2", auth=tuple(LOGIN.values()), trust_env=False)

    def push(self, name, layers, **config):
        """Returns its reference by digest. Its tag is `latest`."""
        manifest, *contents = making.blobs(layers, **config)
        for content in contents:
            place = httpx.URL(self.http.post(f"/{name}/blobs/uploads/").headers["Location"])
            self.http.put(place.copy_add_param("digest", making.digest(content)), content=content).raise_for_status()
        kind = {"Content-Type": json.loads(manifest)["mediaType"]}
        self.http.put(f"/{name}/manifests/latest", content=manifest, headers=kind).raise_for_status()
        return f"{self.address}/{name}@{making.digest(manifest)}"

    def lose(self, layer):
        """Its manifests go on naming the layer."""
        name = making.digest(making.compressed(layer)).removeprefix("sha256:")
        (self.folder / f"docker/registry/v2/blobs/sha256/{name[:2]}/{name}/data").unlink()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def downloads(self, layer):
        name = making.digest(making.compressed(layer))
        return sum('"GET /v2/' in line and f"/blobs/{name} HTTP" in line for line in self.log.splitlines())


@contextlib.contextmanager
def serving(folder, *, private=False):
    registry = Registry(folder, port := free_port())
    settings = {"version": 0.1, "storage": {"filesystem": {"rootdirectory": str(folder)}}}
    settings |= {"http": {"addr": registry.address}, "log": {"level": "error"}}
    if private:
        (folder / "htpasswd").write_text(_HTPASSWD)
        settings["auth"] = {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}}
    (folder / "config.yml").write_text(json.dumps(settings))

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = ["setpriv", "--pdeathsig=TERM", "docker-registry", "serve", folder / "config.yml"]
    with (folder / "log").open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            eventually(listens)
            with registry.http:
                yield registry
        finally:
            process.terminate()
