"""From a registry, an archive or a tar of files to a root disk.

skopeo, umoci and mke2fs run in a jail, on a scratch disk of a hard size that only one thread has mounted.
"""

import base64
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from machines import disks, jail, linux
from machines.artifacts import cache, ext4
from machines.errors import MachineError
from machines.images import layers
from machines.images.errors import ImageError
from machines.images.job import Job
from machines.images.records import Record
from machines.images.references import Reference
from machines.network import jobs
from machines.runtimes.oci.mount_namespace import in_mount_namespace

_SCRIPT = Path(__file__).with_name("jailed.py")
_BLOBS = "oci/blobs/sha256"
_LINK_AND_RUN = f'mkdir -p /work/{_BLOBS} && cp -rs /layers/. /work/{_BLOBS} && exec "$@"'
_MAX_INDEX_BYTES = 2**20
_FAILURES = (
    ("no image found in", "wrong_architecture", "It has no version for this host's architecture."),
    ("no space left", "image_too_large", ""),
    (
        "unauthorized|authentication required|invalid username|denied|forbidden",
        "bad_credentials",
        "The registry refused access. Check the name and the credentials.",
    ),
    ("manifest unknown|name unknown|not found", "image_not_found", "The registry has no such image."),
    (
        "x509|HTTP response to HTTPS",
        "pull_failed",
        "The registry has no valid certificate. If you trust it, set insecure.",
    ),
    ("", "pull_failed", "The download failed."),
)


class _Findings(BaseModel):
    refusal: tuple[Literal["bad_archive", "image_too_large", "wrong_architecture"], str] | None = None
    record: dict[str, Any] = {}
    used_mib: int = Field(0, ge=0)
    files: int = Field(0, ge=0)


def pull(job: Job, reference: Reference) -> Record:
    """Download an image and unpack it into the store.

    The registry is always asked, with this job's own credentials, even for an image that is here already.
    """

    def make(work: Path) -> Record:
        job.announce(f"Pulling {reference}")
        with cache.locked(layers.team_cache(job)):  # a team's images share layers, and should not all fetch them
            offered = {"/layers": layers.offer(job, reference)}
            _download(job, reference, work, offered)
            job.log(f"Downloaded {layers.keep(job, reference, work, _BLOBS) / 2**20:.1f} MiB\n")
        return _unpack(job, f"pulled-{job.team}-{_index_digest(work)}", "layout", work, offered)

    return _on_scratch_disk(job, make)


def from_file(job: Job, key: str, kind: Literal["archive", "tree"], file: Path) -> Record:
    file.chmod(0o644)
    return _on_scratch_disk(job, lambda work: _unpack(job, key, kind, work, {"/input": file}))


def _on_scratch_disk(job: Job, make: Callable[[Path], Record]) -> Record:
    with job.file("scratch.img") as scratch:
        disks.create(scratch, 3 * job.limit_bytes)  # the layers, perhaps in two forms, and the tree
        return in_mount_namespace(job.layout, lambda namespace: make(namespace.mount_alone(scratch)))


def _confinement(job: Job, work: Path, meanwhile: Callable[[], None] | None = None, **writable: Path) -> dict[str, Any]:
    return {
        "writable": {f"/{name}": path for name, path in {"work": work, **writable}.items()},
        "env": {"HOME": "/tmp"},
        "with_owners": True,
        "max_file_bytes": 2 * job.limit_bytes,
        "timeout_s": job.timeout_s + 1,
        "meanwhile": meanwhile or job.check,
    }


def _download(job: Job, reference: Reference, work: Path, offered: dict[str, Path]) -> None:
    def report() -> None:
        job.check()
        job.progress = f"Pulling {reference}: {shutil.disk_usage(work).used >> 20} MiB"

    login = job.logins.get(reference.registry)
    auths = {reference.registry: {"auth": base64.b64encode(login.encode()).decode()}} if login else {}
    with job.file("auth.json") as auth:  # not on the command line, which every user of the host can read
        auth.write_text(json.dumps({"auths": auths}))
        auth.chmod(0o644)
        try:
            jobs.run(
                *(job.layout, job.policy, "sh", "-c", _LINK_AND_RUN, "sh"),
                *("skopeo", "--insecure-policy", "--tmpdir=/work", "copy", "--quiet", "--retry-times=2"),
                *("--src-authfile=/auth.json", "--dest-oci-accept-uncompressed-layers"),
                f"--src-tls-verify={not (job.insecure or reference.on_loopback)}",
                *(f"docker://{reference}", "oci:/work/oci:image"),
                readable={"/auth.json": auth, **offered},
                **_confinement(job, work, report),
            )
        except jobs.Blocked as error:
            raise ImageError("registry_blocked", f"Could not pull {reference}. {error}") from error
        except MachineError as error:
            _, from_skopeo, said = str(error).rpartition("msg=")
            if not from_skopeo:
                raise
            causes = said.replace(reference.path, "")
            code, why = next((code, why) for sign, code, why in _FAILURES if re.search(sign, causes, re.IGNORECASE))
            said = said.strip('"').replace('\\"', "")[-300:]
            raise (
                ImageError(code, f"Could not pull {reference}. {why} ({said})") if why else job.too_large()
            ) from None


def _index_digest(work: Path) -> str:
    with (
        linux.opened(work) as root,
        os.fdopen(linux.open_in_root(root, "oci/index.json", os.O_NONBLOCK), "rb") as index,
    ):
        return hashlib.sha256(index.read(_MAX_INDEX_BYTES) or b"").hexdigest()[:32]


def _unpack(job: Job, key: str, kind: str, work: Path, readable: dict[str, Path]) -> Record:
    if job.pin(key):
        job.log("It is unpacked already\n")
        return Record.read(job.layout, key)
    job.announce("Unpacking")
    argv = ("python3", "-I", "/jailed.py", kind, job.limit_bytes)
    printed = jail.run(*argv, readable={"/jailed.py": _SCRIPT, **readable}, **_confinement(job, work))
    try:
        found = _Findings.model_validate_json(printed)
        record = Record.model_validate(found.record | {"key": key})
    except ValidationError as error:
        raise ImageError(
            "bad_archive", f"The image's configuration is not valid: {error.errors()[0]['msg']}."
        ) from None
    if found.refusal:
        raise ImageError(*found.refusal) if found.refusal[1] else job.too_large()
    job.announce(f"Writing its disk: {found.used_mib} MiB in {found.files} files")
    with job.file("root.img") as disk:
        disk.touch(mode=0o600)
        packing = ext4.command(Path("/work/tree"), Path("/disk"), found.used_mib, writable=True, files=found.files)
        jail.run(*packing, **_confinement(job, work, disk=disk))
        job.keep(disk, record)
    return record
