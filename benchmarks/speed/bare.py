"""The runtimes with nothing around them: no jail, cgroup, network, relay, database or HTTP.

They have Roost's kernel, image and agent, and restore a guest that has run a command. Disks are ready beforehand.
"""

import json
import os
import select
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from benchmarks.speed.timing import SETTLE_S, timed_ms
from guest import wire
from guest.wire import Kind
from machines import artifacts, runtimes, shell, store
from machines.artifacts import images
from machines.layout import Layout
from machines.runtimes.base import Spec
from machines.runtimes.microvm import memory
from machines.runtimes.microvm.hardware import Hardware
from machines.runtimes.microvm.monitor import Monitor
from machines.runtimes.oci import config
from machines.waiting import wait_until

SPEC = Spec("bare", 0, images.key_of("base"), memory_mib=1024)
_TIMEOUT_S = 120
_SHARED_RAM = {"capabilities": [{"capability": "x-ignore-shared", "state": True}]}


class Line:
    """Straight to an agent."""

    def __init__(self, read_fd: int, write_fd: int) -> None:
        self._read_fd, self._write_fd, self._parser, self._number = read_fd, write_fd, wire.Parser(), -1
        hello = wire.encode(Kind.HELLO, 0, wire.pack({"version": wire.VERSION, "nonce": os.urandom(8).hex()}))
        wait_until(
            lambda: os.write(write_fd, hello) and self._await(Kind.HELLO, 0.02) is not None, _TIMEOUT_S, "No agent."
        )

    def call(self, op: str, **args: object) -> wire.Message:
        self._number += 2
        request = wire.encode(Kind.OPEN, self._number, wire.pack({"op": op, "args": args}))
        os.write(self._write_fd, request + wire.encode(Kind.END, self._number))
        result = self._await(Kind.RESULT, _TIMEOUT_S)
        assert result is not None, f"No answer to {op}."
        return result

    def first_command(self) -> None:
        assert self.call("commands.run", command="true")["exit_code"] == 0

    def warm_up(self) -> None:
        self.call("setup", user="user", workdir="/home/user")
        self.first_command()

    def _await(self, wanted: Kind, timeout_s: float) -> wire.Message | None:
        while select.select([self._read_fd], [], [], timeout_s)[0]:
            data = os.read(self._read_fd, 2**16)
            assert data, "The guest has ended."
            for kind, _, payload in self._parser.feed(data):
                assert kind != Kind.ERROR, payload
                if kind == wanted:
                    return wire.unpack(payload)
        return None


class Bare:
    """`launch` brings one guest to the end of its first command, and leaves its removal to `undo`."""

    title: str

    def __init__(self, layout: Layout, folder: Path, undo: ExitStack) -> None:
        self.layout, self.folder = layout, folder
        artifacts.clone_root(layout, SPEC.image, SPEC.disk_gib, folder / "root.img")

    def prepare(self, name: str) -> None:
        pass

    def launch(self, name: str, undo: ExitStack) -> None:
        raise NotImplementedError

    def sample_ms(self, count: int = 1) -> float:
        names = [f"bare-{os.urandom(4).hex()}" for _ in range(count)]
        for name in names:
            self.prepare(name)
        time.sleep(SETTLE_S)
        with ExitStack() as undo, ThreadPoolExecutor(count) as threads:
            return timed_ms(lambda: list(threads.map(self.launch, names, [undo] * count)))


class BareQemu(Bare):
    title = "QEMU"

    def __init__(self, layout: Layout, folder: Path, undo: ExitStack) -> None:
        super().__init__(layout, folder, undo)
        self.hardware = Hardware.current(runtimes.runtime(layout, "microvm").probe().isolation, 1, SPEC.memory_mib)
        memory.create_blank(folder / "ram", self.hardware.memory_bytes)
        kernel = f"{artifacts.kernel(layout)}/"
        boot = [word.replace("/kernel/", kernel) for word in self.hardware.boot_arguments()]
        with ExitStack() as running, (folder / "state").open("wb") as state:
            monitor, port = self._spawn("root", "on", boot, running)
            line = Line(port, port)
            line.call("disks.root", size_bytes=(folder / "root.img").stat().st_size)
            line.warm_up()
            monitor.call("stop")
            monitor.call("getfd", {"fdname": "state"}, state.fileno())
            monitor.call("migrate", {"uri": "fd:state"})
            wait_until(lambda: monitor.state() == "postmigrate", _TIMEOUT_S, "QEMU did not save.")

    def prepare(self, name: str) -> None:
        store.clone(self.folder / "root.img", self.folder / f"{name}.img")

    def launch(self, name: str, undo: ExitStack) -> None:
        monitor, port = self._spawn(name, "off", ["-incoming", "defer"], undo)
        with (self.folder / "state").open("rb") as state:
            monitor.call("getfd", {"fdname": "state"}, state.fileno())
        monitor.call("migrate-incoming", {"uri": "fd:state"})
        wait_until(lambda: monitor.state() != "inmigrate", _TIMEOUT_S, "QEMU did not load.")
        monitor.call("cont")
        Line(port, port).first_command()

    def _spawn(self, name: str, share: str, more: list[str], undo: ExitStack) -> tuple[Monitor, int]:
        ours, theirs = map(undo.enter_context, socket.socketpair())
        path = Path(undo.enter_context(tempfile.TemporaryDirectory())) / "monitor"
        listener = undo.enter_context(socket.create_server(str(path), family=socket.AF_UNIX))
        argv = [
            *self.hardware.arguments(),
            *("-machine", "memory-backend=ram", "-global", "virtio-mmio.force-legacy=off"),
            *(
                "-object",
                f"memory-backend-file,id=ram,size={SPEC.memory_mib}M,mem-path={self.folder}/ram,share={share}",
            ),
            *(
                "-chardev",
                f"socket,id=monitor,fd={listener.fileno()},server=on,wait=off",
                "-mon",
                "monitor,mode=control",
            ),
            *("-chardev", f"socket,id=agent,fd={theirs.fileno()}"),
            *("-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=agent,nr=1"),
            *("-drive", f"if=none,id=tools,format=raw,readonly=on,file={artifacts.tools(self.layout)}/tools.img"),
            *("-drive", f"if=none,id=root,format=raw,file={self.folder}/{name}.img"),
            *("-device", "virtio-blk-device,drive=tools", "-device", "virtio-blk-device,drive=root"),
        ]
        fds = [listener.fileno(), theirs.fileno()]
        qemu = subprocess.Popen([*argv, *more], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, pass_fds=fds)
        undo.callback(qemu.wait)
        undo.callback(qemu.kill)
        monitor = undo.enter_context(closing(Monitor(path)))
        monitor.call("migrate-set-capabilities", _SHARED_RAM)
        return monitor, ours.fileno()


class BareRunc(Bare):
    """`runc run` of `true`, as `runc spec` configures it."""

    title = "`runc run`"

    def __init__(self, layout: Layout, folder: Path, undo: ExitStack) -> None:
        super().__init__(layout, folder, undo)
        (folder / "rootfs").mkdir()
        shell.run("mount", "-o", "loop", folder / "root.img", folder / "rootfs")
        undo.callback(shell.run, "umount", "--lazy", folder / "rootfs")
        shell.run("runc", "spec", cwd=folder)
        described = json.loads((folder / "config.json").read_text())
        described["process"] |= {"terminal": False, "args": ["true"]}
        (folder / "config.json").write_text(json.dumps(described))

    def launch(self, name: str, undo: ExitStack) -> None:
        shell.run("runc", "run", name, cwd=self.folder)


class BareRunsc(BareRunc):
    title = "runsc"

    def __init__(self, layout: Layout, folder: Path, undo: ExitStack) -> None:
        super().__init__(layout, folder, undo)
        described = config.common(SPEC, "gvisor", folder / "rootfs", artifacts.tools(layout) / "tree", "")
        (folder / "config.json").write_text(json.dumps(described))
        state = undo.enter_context(tempfile.TemporaryDirectory())
        undo.callback(shell.run, "umount", f"{state}/null-netns", ok=(0, 32))
        self._runsc = ["runsc", f"--root={state}", "--network=none", "--overlay2=none", "--ignore-cgroups"]
        with ExitStack() as running:
            self._spawn("first", ["run"], running).warm_up()
            shell.run(*self._runsc, "checkpoint", "--compression=none", f"--image-path={folder}/saved", "first")

    def launch(self, name: str, undo: ExitStack) -> None:
        self._spawn(name, ["restore", f"--image-path={self.folder}/saved"], undo).first_command()

    def _spawn(self, name: str, action: list[str], undo: ExitStack) -> Line:
        argv = [*self._runsc, *action, "--detach", name]
        runsc = undo.enter_context(
            subprocess.Popen(argv, cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        undo.callback(shell.run, *self._runsc, "delete", "--force", name)
        assert runsc.stdin and runsc.stdout
        return Line(runsc.stdout.fileno(), runsc.stdin.fileno())


@contextmanager
def prepared(layout: Layout, runtime: str) -> Iterator[Bare]:
    kind = {"microvm": BareQemu, "gvisor": BareRunsc, "container": BareRunc}[runtime]
    with tempfile.TemporaryDirectory(dir=layout.store) as folder, ExitStack() as undo:
        yield kind(layout, Path(folder), undo)
