"""Images made byte by byte, so that a test can say exactly what is in one."""

import functools
import gzip
import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from machines.artifacts import cache, debian

OCI = "application/vnd.oci.image"


def entry(name, content=b"", **fields):
    member = tarfile.TarInfo(name)
    member.size, member.mtime = len(content), 1_700_000_000
    for field, value in fields.items():
        setattr(member, field, value)
    return member, content


def folder(name, **fields):
    return entry(name, **{"type": tarfile.DIRTYPE, "mode": 0o755, **fields})


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=target, mode=0o777)


def tar(*entries):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for member, content in entries:
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@functools.cache
def compressed(layer):
    return gzip.compress(layer, 1, mtime=0)


def blobs(layers, architecture="amd64", **config):
    """The manifest, the configuration, and then the layers."""

    def described(kind, content):
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(content), "size": len(content)}

    rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
    settings = json.dumps({"os": "linux", "architecture": architecture, "config": config, "rootfs": rootfs}).encode()
    packed = [compressed(layer) for layer in layers]
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": described("config.v1+json", settings),
        "layers": [described("layer.v1.tar+gzip", layer) for layer in packed],
    }
    return [json.dumps(manifest).encode(), settings, *packed]


def oci_archive(layers, *more_entries, **config):
    manifest, *_ = contents = blobs(layers, **config)
    listed = {"mediaType": f"{OCI}.manifest.v1+json", "digest": digest(manifest), "size": len(manifest)}
    return tar(
        entry("oci-layout", b'{"imageLayoutVersion": "1.0.0"}'),
        entry("index.json", json.dumps({"schemaVersion": 2, "manifests": [listed]}).encode()),
        *(entry(f"blobs/{digest(each).replace(':', '/')}", each) for each in contents),
        *more_entries,
    )


@functools.cache
def busybox():
    """One static program: no libc, no bash and no Python."""
    program = shutil.which("busybox")
    names = set(subprocess.check_output([program, "--list"], text=True).split()) - {"busybox"}
    return tar(
        *map(folder, ("bin", "etc", "home", "root")),
        folder("tmp", mode=0o1777),
        folder("home/app", uid=1200, gid=1300),
        entry("bin/busybox", Path(program).read_bytes(), mode=0o755),
        *(symlink(f"bin/{name}", "busybox") for name in sorted(names)),
        entry("etc/passwd", b"root:x:0:0::/root:/bin/sh\napp:x:1200:1300::/home/app:/bin/sh\n"),
        entry("etc/group", b"root:x:0:\napp:x:1300:\nstaff:x:50:app\n"),
    )


def debian_without_python():
    def fill(made):
        excluded = (f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "locale", "man"))
        debian.bootstrap(made / "tree", "essential", ["bash"], *excluded)
        subprocess.run(["tar", "--create", "--file", made / "layer.tar", "-C", made / "tree", "."], check=True)
        shutil.rmtree(made / "tree")

    return (cache.made_once(Path(os.environ["ROOST_CACHE_DIR"], "test-debian"), fill) / "layer.tar").read_bytes()
