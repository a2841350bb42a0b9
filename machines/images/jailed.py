"""Turns an image into the tree /work/tree, and prints what it found as JSON.

It runs in a jail on the host's own Python, as root of a user namespace, so it imports nothing of Roost's. Arguments:
`layout` (in /work/oci), `archive` or `tree` (a tar at /input), and the limit in bytes.
"""

import errno
import hashlib
import io
import json
import os
import platform
import posixpath
import shutil
import stat
import subprocess
import sys
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

LAYOUT, TREE, INPUT = Path("/work/oci"), Path("/work/tree"), Path("/input")
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
MAX_FILES = 2_000_000
MAX_RUN_FOLDERS = 200
MAX_JSON_BYTES = 4 * 2**20


class Refused(Exception):
    """An image that cannot be used. The arguments are an error code and a message."""


def run(*argv: str | Path) -> None:
    done = subprocess.run(argv, capture_output=True, errors="replace")
    if done.returncode:
        if "no space left" in done.stderr.lower():
            raise Refused("image_too_large", "")
        said = done.stderr.strip().rpartition("msg=")[2][-600:]
        raise Refused("bad_archive", f"The image cannot be unpacked: {said}")


def copy(source: str, target: str, *options: str) -> None:
    run("skopeo", "--insecure-policy", "--tmpdir=/work", "copy", "--quiet", *options, source, target)


def to_layout(source: str, folder: Path = LAYOUT) -> None:
    copy(source, f"oci:{folder}:image", "--dest-oci-accept-uncompressed-layers")


def climbs(path: str) -> bool:
    return posixpath.normpath(path.lstrip("/") or ".").partition("/")[0] == ".."


class Inspection:
    """Checks an image's archives before they are unpacked.

    umoci keeps all that it writes inside the tree; this refuses an image that tries otherwise, with the reason.
    """

    def __init__(self, limit_bytes: int) -> None:
        self.left_bytes, self.left_files = limit_bytes, MAX_FILES
        self.links: dict[str, str] = {}
        self.folders = {"."}

    def members(self, archive: Path) -> Iterator[tarfile.TarInfo]:
        with tarfile.open(archive) as tar:
            while member := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]
                self.left_bytes -= member.size
                self.left_files -= 1
                if self.left_bytes < 0:
                    raise Refused("image_too_large", "")
                if self.left_files < 0:
                    raise Refused("image_too_large", f"An image may hold at most {MAX_FILES} files.")
                if ".." in member.name.split("/"):
                    raise self.leads_out(member, "has .. in its path")
                if member.islnk() and ".." in member.linkname.split("/"):
                    raise self.leads_out(member, f"is a hard link to {member.linkname[:200]!r}")
                yield member

    def wrapper(self, archive: Path) -> set[str]:
        """Check the archive that holds the layers, and return the names in it."""
        names = set()
        for member in self.members(archive):
            target = posixpath.join(posixpath.dirname(member.name), member.linkname)
            if member.issym() and (member.linkname.startswith("/") or climbs(target)):
                raise self.leads_out(member, f"is a link to {member.linkname[:200]!r}")
            names.add(posixpath.normpath(member.name))
        return names

    def layer(self, archive: Path) -> None:
        """Check one layer, refusing an entry that is written through a link to the outside.

        A symlink itself may point anywhere, as it is followed inside the image.
        """
        for member in self.members(archive):
            path = posixpath.normpath(member.name.lstrip("/") or ".")
            parents = [str(each) for each in Path(path).parents]
            for link in self.links.keys() & parents:
                target = posixpath.join(posixpath.dirname(link), self.links[link])
                known = posixpath.normpath(target.lstrip("/") or ".")
                if climbs(target) or not (known in self.folders or known in self.links or target[0] != "/"):
                    raise self.leads_out(member, f"is written through a link to {self.links[link][:200]!r}")
            self.folders.update(parents, [path] if member.isdir() else [])
            self.forget(path)
            if member.issym():
                self.links[path] = member.linkname or "."

    def forget(self, path: str) -> None:
        folder, name = posixpath.split(path)
        self.links.pop(posixpath.join(folder, name.removeprefix(".wh.")), None)

    @staticmethod
    def leads_out(member: tarfile.TarInfo, how: str) -> Refused:
        return Refused("bad_archive", f"The entry {member.name[:200]!r} {how}, which leads outside the image.")


def read_json(path: Path) -> Any:
    with path.open("rb") as file:
        return json.loads(file.read(MAX_JSON_BYTES))


def blob(layout: Path, descriptor: dict[str, str]) -> Path:
    return layout / "blobs" / descriptor["digest"].replace(":", "/")


def manifest_of(layout: Path) -> Any:
    return read_json(blob(layout, read_json(layout / "index.json")["manifests"][0]))


def correct_media_types(layout: Path) -> None:
    """Label each layer by its real compression.

    skopeo calls the plain layers of a Docker archive compressed, and umoci believes it.
    """
    manifest, index = manifest_of(layout), read_json(layout / "index.json")
    for layer in manifest["layers"]:
        with blob(layout, layer).open("rb") as file:
            layer["mediaType"] = "application/vnd.oci.image.layer.v1.tar" + "+gzip" * (file.read(2) == b"\x1f\x8b")
    content = json.dumps(manifest).encode()
    index["manifests"][0] |= {"digest": f"sha256:{hashlib.sha256(content).hexdigest()}", "size": len(content)}
    blob(layout, index["manifests"][0]).unlink(missing_ok=True)
    blob(layout, index["manifests"][0]).write_bytes(content)
    (layout / "index.json").write_text(json.dumps(index))


def from_archive(limit_bytes: int) -> dict[str, Any]:
    names = Inspection(limit_bytes).wrapper(INPUT)
    if names.isdisjoint(("manifest.json", "index.json")):
        raise Refused("bad_archive", "This tar is no image. Make one with `docker save` or `skopeo copy`.")
    plain = INPUT
    with tarfile.open(INPUT) as tar:
        if tar.fileobj and not isinstance(tar.fileobj, io.BufferedReader):  # skopeo trips over some compressed ones
            tar.fileobj.seek(0)
            with (plain := Path("/work/archive.tar")).open("wb") as file:
                shutil.copyfileobj(cast(io.BufferedIOBase, tar.fileobj), file)
    to_layout(f"{'docker' if 'manifest.json' in names else 'oci'}-archive:{plain}")
    return from_layout(limit_bytes) | {"layers": []}


def from_layout(limit_bytes: int) -> dict[str, Any]:
    layout, manifest = LAYOUT, manifest_of(LAYOUT)
    described = read_json(blob(layout, manifest["config"]))
    made_for, needed = f"{described.get('os')}/{described.get('architecture')}"[:60], f"linux/{ARCHITECTURE}"
    if made_for != needed:
        raise Refused("wrong_architecture", f"The image is for {made_for}, and this host runs {needed}.")
    blobs = [each["digest"].removeprefix("sha256:") for each in (manifest["config"], *manifest["layers"])]
    found = {"digest": manifest["config"]["digest"], "layers": blobs}
    if any("zstd" in each["mediaType"] for each in manifest["layers"]):  # which older releases of umoci cannot read
        copy(f"oci:{layout}:image", "dir:/work/plain", "--dest-decompress")
        to_layout("dir:/work/plain", layout := Path("/work/decompressed"))
    correct_media_types(layout)
    inspection = Inspection(limit_bytes)
    for layer in manifest_of(layout)["layers"]:
        inspection.layer(blob(layout, layer))
    run("umoci", "raw", "unpack", "--image", f"{layout}:image", TREE)
    settings = described.get("config") or {}
    config = {
        "env": dict(each.split("=", 1) for each in settings.get("Env") or () if "=" in each),
        "user": settings.get("User") or "",
        "workdir": posixpath.join("/", settings.get("WorkingDir") or ""),
        "entrypoint": settings.get("Entrypoint") or [],
        "cmd": settings.get("Cmd") or [],
        "run_folders": run_folders(),
    }
    return found | {"config": config}


def from_tree(limit_bytes: int) -> dict[str, Any]:
    TREE.mkdir()
    run("tar", "--extract", "--numeric-owner", "--xattrs", "--xattrs-include=*", "--file", INPUT, "-C", TREE)
    return {}


def entries(top: Path) -> Iterator[tuple[str, os.stat_result]]:
    for folder, folders, files in os.walk(top):
        for name in (*folders, *files):
            yield f"{folder}/{name}", os.lstat(f"{folder}/{name}")


def run_folders() -> list[tuple[str, int, int, int]]:
    found = [] if (TREE / "run").is_symlink() else entries(TREE / "run")
    return [
        (path.removeprefix(str(TREE)), stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid)
        for path, status in found
        if stat.S_ISDIR(status.st_mode) and path.isprintable()
    ][:MAX_RUN_FOLDERS]


def main() -> dict[str, Any]:
    os.umask(0o022)
    limit_bytes = int(sys.argv[2])
    try:
        record = {"layout": from_layout, "archive": from_archive, "tree": from_tree}[sys.argv[1]](limit_bytes)
        # By length, not by blocks: mke2fs may fill a sparse file's holes. Each name and inode takes room too.
        sizes = {status.st_ino: -(-status.st_size // 4096) * 4096 + 1024 for _, status in entries(TREE)}
        if sum(sizes.values()) > limit_bytes:
            raise Refused("image_too_large", "")
    except Refused as refusal:
        return {"refusal": refusal.args}
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        if getattr(error, "errno", 0) in (errno.ENOSPC, errno.EFBIG):
            return {"refusal": ["image_too_large", ""]}
        return {"refusal": ["bad_archive", f"It is not a whole tar archive: {str(error).splitlines()[0][:200]}"]}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {"refusal": ["bad_archive", "The image's manifest or configuration is damaged."]}
    return {"record": record, "used_mib": sum(sizes.values()) // 2**20 + 1, "files": len(sizes)}


if __name__ == "__main__":
    json.dump(main(), sys.stdout)
