"""What Roost takes from Debian for every guest: a kernel with its initramfs, and a Python that needs no image."""

import re
import shutil
from pathlib import Path

from machines import shell
from machines.artifacts import cache, debian
from machines.layout import Layout
from machines.runtimes.table import RUNTIMES

MOUNT_POINT = "/.roost"
STDLIB = "lib/python3.11"
# Not named python, so that `pkill python` in a workspace spares the agent.
INTERPRETER = "bin/interpreter"

_PACKAGES = ("busybox-static", "linux-image-cloud-amd64", "patchelf", "python3.11")
_UNUSED_STDLIB = ("__pycache__", "config-*", "lib2to3", "pydoc_data", "test", "sitecustomize.py")
_UNUSED_EXTENSIONS = ("_dbm.*", "_test*", "_xx*", "nis.*", "ossaudiodev.*", "xx*")
# Images carry no modules for this kernel, so those that workspaces commonly want are loaded with the drivers.
_MODULES = (
    *("virtio_mmio", "virtio_blk", "virtio_console", "virtio_net", "virtio_scsi", "sd_mod"),
    *("fuse", "loop", "overlay", "tun"),
)
_BOOTING_RUNTIME = next(row.name for row in RUNTIMES.values() if row.traits.boots_system)
_INIT = f"""#!/busybox sh
set -e
/busybox mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t ext4 -o ro /dev/vda {MOUNT_POINT}
exec {MOUNT_POINT}/bin/agent {_BOOTING_RUNTIME}
"""


def key() -> str:
    return f"system-{cache.digest(debian.SUITE, _PACKAGES, _UNUSED_STDLIB, _UNUSED_EXTENSIONS, _MODULES, _INIT)}"


def build(layout: Layout) -> Path:
    """Return the cached folder with `kernel/` and `python/`, building it if need be."""
    return cache.made_once(cache.root(layout) / key(), _build)


def _build(folder: Path) -> None:
    tree = folder / "tree"
    debian.bootstrap(tree, "extract", _PACKAGES)
    # Bookworm's packages are split between /lib and /usr/lib; one folder makes one search path.
    libraries = tree / "usr/lib/x86_64-linux-gnu"
    shutil.copytree(tree / "lib/x86_64-linux-gnu", libraries, symlinks=True, dirs_exist_ok=True)
    _kernel(tree, folder / "kernel")
    _python(tree, libraries, folder / "python")
    shutil.rmtree(tree)


def _kernel(tree: Path, bundle: Path) -> None:
    ramfs = tree / "initramfs"
    for folder in (bundle, ramfs / "dev", ramfs / "modules", ramfs / MOUNT_POINT.lstrip("/")):
        folder.mkdir(parents=True)
    shutil.copy(next(tree.glob("boot/vmlinuz-*")), bundle / "vmlinuz")
    shutil.copy(tree / "bin/busybox", ramfs)
    (ramfs / "init").write_text(_INIT)
    (ramfs / "init").chmod(0o755)
    for number, module in enumerate(in_load_order(tree, _MODULES)):
        shutil.copy(module, ramfs / "modules" / f"{number:02}-{module.name}")
    pack_initramfs(ramfs, bundle / "initramfs")


def in_load_order(tree: Path, names: tuple[str, ...]) -> list[Path]:
    """The files of these kernel modules, each after those that it depends on."""
    files = {path.stem.replace("-", "_"): path for path in tree.glob("lib/modules/*/kernel/**/*.ko")}
    ordered: dict[Path, None] = {}

    def add(name: str) -> None:
        path = files[name.replace("-", "_")]
        for field in re.findall(rb"\0depends=([\w,-]+)\0", path.read_bytes()):
            for dependency in field.decode().split(","):
                add(dependency)
        ordered[path] = None

    for name in names:
        add(name)
    return list(ordered)


def pack_initramfs(ramfs: Path, target: Path) -> None:
    """Pack a folder as an initramfs.

    It stays uncompressed: an emulated guest would spend longer unpacking it than reading it.
    """
    shell.run("sh", "-ec", 'cd "$1"; ./busybox find . | ./busybox cpio -o -H newc >"$2"', "sh", ramfs, target)


def _python(tree: Path, libraries: Path, python: Path) -> None:
    unused = shutil.ignore_patterns(*_UNUSED_STDLIB, *_UNUSED_EXTENSIONS)
    shutil.copytree(tree / "usr" / STDLIB, python / STDLIB, ignore=unused, ignore_dangling_symlinks=True)
    interpreter = python / INTERPRETER
    interpreter.parent.mkdir()
    shutil.copy(tree / "usr/bin/python3.11", interpreter)

    needed = {"ld-linux-x86-64.so.2", "libgcc_s.so.1"}  # libc opens the second by name when a thread exits
    for binary in (interpreter, *python.glob(f"{STDLIB}/lib-dynload/*.so")):
        listing = shell.run(libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, "--list", binary)
        needed.update(re.findall(r"^\s*([\w.+-]+) =>", listing, re.MULTILINE))
    for name in needed:
        shutil.copy(libraries / name, python / "lib")

    compile_modules(python, python / STDLIB)
    # The search path goes into the binary, so that no LD_LIBRARY_PATH is there for children to inherit.
    patchelf = tree / "usr/bin/patchelf"
    debian.run_from(libraries, patchelf, "--set-interpreter", f"{MOUNT_POINT}/lib/ld-linux-x86-64.so.2", interpreter)
    debian.run_from(libraries, patchelf, "--force-rpath", "--set-rpath", f"{MOUNT_POINT}/lib", interpreter)


def compile_modules(python: Path, folder: Path) -> None:
    """Compile a folder's modules. The tools are read-only in a guest, which would else do this at every start."""
    debian.run_from(
        python / "lib",
        python / INTERPRETER,
        *("-ISB", "-m", "compileall", "-q", "--invalidation-mode", "unchecked-hash"),
        *("-s", python, "-p", MOUNT_POINT, folder),
    )
