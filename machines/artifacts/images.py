"""The built-in images, and root disks made from any image."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from machines import disks, shell, store
from machines.artifacts import cache, debian, ext4
from machines.errors import MachineError
from machines.layout import Layout

_BASE = (
    *("bash", "bash-completion", "ca-certificates", "curl", "git", "iproute2", "less", "nano", "netbase"),
    *("netcat-openbsd", "openssh-client", "procps", "rsync", "sudo", "unzip", "vim-tiny", "xz-utils"),
    *("python-is-python3", "python3", "python3-pip", "python3-venv"),
)
# Without munkres, Matplotlib's font library takes SciPy instead, which brings in a C++ compiler and Boost.
_CODE = (
    *("nodejs", "python3-ipykernel", "python3-jupyter-client", "python3-matplotlib", "python3-munkres"),
    *("esbuild", "python3-numpy", "python3-pandas"),
)
PACKAGES = {"base": _BASE, "code": _BASE + _CODE}

_DPKG_OPTIONS = (
    "force-unsafe-io",
    "path-exclude=/usr/share/doc/*",
    "path-include=/usr/share/doc/*/copyright",
    "path-exclude=/usr/share/info/*",
    "path-exclude=/usr/share/locale/*",
    "path-exclude=/usr/share/man/*",
    "path-include=/usr/share/man/man[1-9]",
)
_CUSTOMIZE = """
useradd --create-home --uid 1000 --shell /bin/bash user
printf '%s\\n' 'user ALL=(ALL:ALL) NOPASSWD: ALL' 'Defaults !fqdn' >/etc/sudoers.d/user
chmod 440 /etc/sudoers.d/user
printf '%s\\n' '[global]' 'break-system-packages = true' >/etc/pip.conf
update-alternatives --quiet --install /usr/bin/vim vim /usr/bin/vim.tiny 10
mkdir /.roost
rm /etc/dpkg/dpkg.cfg.d/99mmdebstrap
echo roost >/etc/hostname
printf '%s\\n' '127.0.0.1 localhost' '::1 localhost' >/etc/hosts
rm -f /etc/resolv.conf
touch /etc/resolv.conf
if [ -d /usr/lib/python3/dist-packages/matplotlib ]; then
    rm -rf /usr/lib/python3/dist-packages/pandas/tests /usr/lib/python3/dist-packages/sympy/*/tests
    setpriv --reuid=1000 --regid=1000 --clear-groups env -i HOME=/home/user python3 -c 'import matplotlib.font_manager'
fi
"""
_ENV = {
    "PATH": "/home/user/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
}


@dataclass(frozen=True)
class BuiltinImage:
    key: str
    env: dict[str, str]
    user: str
    workdir: str
    size_bytes: int


def key_of(name: str) -> str:
    return f"{name}-{cache.digest(debian.SUITE, PACKAGES[name], _DPKG_OPTIONS, _CUSTOMIZE)}"


def build(layout: Layout, name: str) -> Path:
    return cache.made_once(cache.root(layout) / key_of(name), partial(_build, name)) / "root.img"


def _build(name: str, folder: Path) -> None:
    tree, script = folder / "tree", folder / "customize"
    script.write_text(_CUSTOMIZE)
    options = [f"--dpkgopt={option}" for option in _DPKG_OPTIONS]
    debian.bootstrap(tree, "apt", PACKAGES[name], *options, '--customize-hook=chroot "$1" sh -e <"$1/../customize"')
    ext4.pack(tree, folder / "root.img", writable=True)
    shutil.rmtree(tree)


def builtin_images(layout: Layout) -> dict[str, BuiltinImage]:
    return {
        name: BuiltinImage(key_of(name), dict(_ENV), "user", "/home/user", build(layout, name).stat().st_size)
        for name in PACKAGES
    }


def install(layout: Layout, key: str) -> Path:
    """The image's disk in the store. A built-in one is copied there on first use."""

    def fill(folder: Path) -> None:
        name = next((name for name in PACKAGES if key_of(name) == key), None)
        if name is None:
            raise MachineError(f"The image {key} is not on this host.")
        shell.run("cp", "--sparse=auto", "--reflink=auto", build(layout, name), folder / "root.img", timeout_s=600)

    return cache.made_once(layout.image(key), fill) / "root.img"


def clone_root(layout: Layout, key: str, disk_gib: int, target: Path) -> None:
    """Make a root disk of a hard size. The image is grown once per size, so that later disks are one reflink."""
    image = install(layout, key)
    if image.stat().st_size > disk_gib << 30:
        raise MachineError(f"The image needs a disk of at least {-(-image.stat().st_size >> 30)} GiB.")

    def fill(folder: Path) -> None:
        store.clone(image, folder / "root.img")
        disks.grow(folder / "root.img", disk_gib)

    store.clone(cache.made_once(layout.image(key) / f"{disk_gib}-gib", fill) / "root.img", target)
