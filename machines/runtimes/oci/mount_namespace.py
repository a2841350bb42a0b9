"""The private mount namespace in which a guest's disks are mounted and its runtime is launched.

No guest disk is ever mounted in the host's namespace. So no host process can reach a guest's setuid files, no other
namespace inherits a copy that pins them, and the kernel unmounts them when the guest's last process ends.
"""

import os
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TypeVar

from machines import cgroups, disks, linux, loop, phases
from machines.errors import MachineError
from machines.layout import Layout
from machines.waiting import ends_within

TOOLS = "/.roost"
SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/run", TOOLS)

_LAUNCH_TIMEOUT_S = 300
_REPORTED_BYTES = 1500
_NEEDED_FIRST = (
    *("/etc/hosts", "/etc/passwd", "/etc/group", "/etc/ld.so.cache", "/bin/bash", "/lib64/ld-linux-x86-64.so.2"),
    *("/lib/x86_64-linux-gnu/libc.so.6", "/lib/x86_64-linux-gnu/libtinfo.so.6"),
)
_READ_AHEAD_BYTES = 4 * 2**20
_WRITING_OPTIONS = "discard,noinit_itable,data_err=abort"
"""`discard` gives the blocks of deleted files back to the store, where inode tables already read as zeros. With
`data_err=abort`, nothing is committed after a failed write, which gVisor would not report.
"""
_FAILED = {"ro", "emergency_ro", "shutdown"}
"""How one kernel or another lists a file system that takes no more writes."""

T = TypeVar("T")


@dataclass(frozen=True)
class Disk:
    file: Path
    path: str
    """Where the guest sees it."""
    read_only: bool = False


def in_mount_namespace(layout: Layout, work: Callable[["MountNamespace"], T]) -> T:
    """Do `work` in a new mount namespace. It gets a thread, since a namespace belongs to one and ends with it."""

    def enter() -> T:
        folder = layout.sockets / "stage"
        folder.mkdir(parents=True, exist_ok=True)
        linux.unshare(linux.CLONE_NEWNS)
        os.umask(0o022)  # unsharing gave this thread its own
        linux.mount("", "/", flags=linux.MS_REC | linux.MS_SLAVE)
        # Small, because the guest's standard error is a file in here.
        linux.mount("stage", folder, "tmpfs", linux.MS_NOSUID | linux.MS_NODEV, "size=1m,mode=755")
        return work(MountNamespace(folder))

    with ThreadPoolExecutor(1, "mounts") as thread:
        try:
            return thread.submit(copy_context().run, enter).result()
        except OSError as error:
            raise MachineError(f"The host could not set up the workspace's disks: {error}") from error


def flush_devices(layout: Layout, devices: list[int]) -> None:
    """Write out the disks that a guest has mounted for writing, given their device numbers."""

    def flush_each(namespace: MountNamespace) -> None:
        for device in filter(_is_writable, devices):
            namespace.flush_device(Path("/dev") / _in_sysfs(device).name)

    if devices:
        in_mount_namespace(layout, flush_each)


def has_failed(device: int) -> bool:
    """Whether the file system on a writable device has turned read-only, as it does when a write fails."""
    with suppress(FileNotFoundError):  # it has been unmounted
        options = Path(f"/proc/fs/ext4/{_in_sysfs(device).name}/options").read_text().split()
        return _is_writable(device) and not _FAILED.isdisjoint(options)
    return False


def _in_sysfs(device: int) -> Path:
    return Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve()


def _is_writable(device: int) -> bool:
    return (_in_sysfs(device) / "ro").read_text().strip() == "0"


class MountNamespace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = self.subfolder("root")
        self.devices: list[int] = []

    def subfolder(self, name: str) -> Path:
        (self.folder / name).mkdir()
        return self.folder / name

    def bind(self, source: Path, name: str) -> Path:
        """Bring a folder out from under the store, which a runtime cannot enter once it has left the host's root."""
        target = self.subfolder(name)
        linux.mount(source, target, flags=linux.MS_BIND)
        locked = linux.MS_RDONLY | linux.MS_NOSUID | linux.MS_NODEV
        linux.mount("", target, flags=linux.MS_REMOUNT | linux.MS_BIND | locked)
        return target

    def mount_root(self, file: Path, *, setuid: bool) -> None:
        self._mount(Disk(file, "/"), str(self.root), setuid=setuid)
        for path in SYSTEM_FOLDERS:
            self.make_plain_folder(path)

    def mount_alone(self, file: Path) -> Path:
        """Mount a disk that is no guest's, and return its top folder."""
        self._mount(Disk(file, "/"), str(self.root), setuid=False)
        return self.root

    def make_plain_folder(self, path: str) -> Path:
        """Make a top folder for the runtime to mount over, replacing whatever else the image has there."""
        folder = self.root / path.lstrip("/")
        if folder.is_symlink() or not folder.is_dir():
            folder.unlink(missing_ok=True)
            folder.mkdir()
        return folder

    def mount(self, disk: Disk) -> str:
        """Mount a disk inside the root, and return its path there with symlinks resolved."""
        with ExitStack() as opened:
            try:
                fd = self._make_folders(disk.path, opened)
            except OSError as error:
                raise MachineError(f"Nothing can be mounted at {disk.path}: {error.strerror}.") from error
            resolved = self._guest_path(fd)
            if resolved == "/" or any(PurePosixPath(resolved).is_relative_to(path) for path in SYSTEM_FOLDERS):
                raise MachineError(f"Nothing can be mounted at {disk.path}: it leads to the system folder {resolved}.")
            self._mount(disk, f"/proc/thread-self/fd/{fd}", setuid=False)
        return resolved

    def resolve(self, path: str) -> str | None:
        """Where a path leads in the guest, if it exists."""
        with linux.opened(self.root) as root, suppress(OSError):
            fd = linux.open_in_root(root, path, os.O_PATH)
            try:
                return self._guest_path(fd)
            finally:
                os.close(fd)
        return None

    def link(self, path: str, target: str) -> None:
        """Make a symlink in the guest, unless something is there already or the disk is full."""
        link = PurePosixPath(path)
        with ExitStack() as opened, suppress(OSError):
            os.symlink(target, link.name, dir_fd=self._make_folders(str(link.parent), opened))

    def launch(self, program: str, argv: list[str | Path], stdin: int, stdout: int) -> None:
        """Run a runtime that leaves the guest behind, holding these descriptors."""
        phases.passed("prepared")
        with (self.folder / "log").open("ab+") as log, cgroups.quick_moves():
            process = subprocess.Popen(
                argv,
                stdin=stdin,
                stdout=stdout,
                stderr=log,
                cwd=self.folder,
                env={"PATH": os.environ["PATH"]},  # the worker's own variables hold secrets
                start_new_session=True,
            )
            self._read_ahead()
            if not ends_within(process.pid, _LAUNCH_TIMEOUT_S):
                process.kill()
                process.wait()
                raise MachineError(f"{program} did not start the guest within {_LAUNCH_TIMEOUT_S} s.")
            if process.wait():
                log.seek(0)
                raise MachineError(f"{program} failed: {log.read(_REPORTED_BYTES).decode(errors='replace').strip()}")

    def _read_ahead(self) -> None:
        """Start reading the files that a first command needs.

        A disk that has just been mounted has nothing cached, and is idle while the runtime starts.
        """
        with linux.opened(self.root) as root:
            for path in _NEEDED_FIRST:
                with suppress(OSError), ExitStack() as opened:
                    opened.callback(os.close, fd := linux.open_in_root(root, path, os.O_RDONLY | os.O_NONBLOCK))
                    os.posix_fadvise(fd, 0, _READ_AHEAD_BYTES, os.POSIX_FADV_WILLNEED)

    def _make_folders(self, path: str, opened: ExitStack) -> int:
        root = fd = opened.enter_context(linux.opened(self.root))
        reached = PurePosixPath("/")
        for name in PurePosixPath(path).parts[1:]:
            reached /= name
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=fd)
            fd = linux.open_in_root(root, str(reached), os.O_PATH | os.O_DIRECTORY)
            opened.callback(os.close, fd)
        return fd

    def _guest_path(self, fd: int) -> str:
        return str("/" / Path(f"/proc/thread-self/fd/{fd}").readlink().relative_to(self.root.resolve()))

    def _mount(self, disk: Disk, target: str, *, setuid: bool) -> None:
        flags = linux.MS_NODEV | (0 if setuid else linux.MS_NOSUID) | (linux.MS_RDONLY if disk.read_only else 0)
        if disk.read_only:
            disks.replay_journal(disk.file)
        with loop.attached(disk.file, read_only=disk.read_only) as device:
            linux.mount(device, target, "ext4", flags, "" if disk.read_only else _WRITING_OPTIONS)
            self.devices.append(device.stat().st_rdev)

    def flush(self, file: Path) -> None:
        """Write out a disk that a guest has mounted."""
        with loop.held(file) as device:
            if device:
                self.flush_device(device)

    def flush_device(self, device: Path) -> None:
        """Write out a mounted device. A second mount of it shares the first one's cache."""
        linux.mount(device, self.root, "ext4", linux.MS_NODEV | linux.MS_NOSUID)
        linux.syncfs(self.root)
        linux.umount(self.root)
