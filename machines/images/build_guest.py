"""The guest in which a build's steps run. It starts from a disk in the store, and each step's result is another."""

import asyncio
import codecs
import json
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from guest.wire import CHUNK_BYTES, Message
from machines import disks, runtimes
from machines.artifacts import system
from machines.errors import GuestError, GuestUnreachable, MachineError, PlatformFault
from machines.images.errors import ImageError
from machines.images.job import Job
from machines.images.records import DISK, Config, Record
from machines.network import control, links
from machines.relay.client import Agent, Stream
from machines.runtimes.base import Spec, Status

_HOSTNAME = "build"
_CHECK_EVERY_S = 0.5
_KEPT_BYTES = 1500


class Packed(BaseModel):
    digest: str = ""
    """Of names, modes, owners and contents, but not of times."""
    matches: int = 0


class BuildGuest:
    def __init__(self, job: Job, slot: int, runtime: str, cpu: int, memory_mib: int) -> None:
        self.job, self.runtime = job, runtimes.runtime(job.layout, runtime)
        # Room for the largest image with the slack that its disk has.
        self._spec = Spec(job.id, slot, "", cpu, memory_mib, job.limit_gib * 5 // 4 + 1, max_processes=4096)
        self._agent = Agent(job.layout, job.id)

    def empty_disk(self) -> Record:
        record = Record(key=f"empty-{self._spec.disk_gib}")
        if not self.job.pin(record.key):
            with self.job.file(DISK) as disk:
                disks.create(disk, self._spec.disk_gib * disks.GIB, owner=0)
                self.job.keep(disk, record)
        return record

    def enter(self, disk: Record) -> None:
        """Have the guest run on this disk, as it is in the store."""
        if self._spec.image == disk.key:
            return
        self.close()
        self.job.check()
        self._spec = replace(self._spec, image=disk.key)
        self.runtime.create(self._spec)
        self.runtime.start(self._spec)
        interface = self.runtime.capabilities.network_interface
        control.serve(self.job.layout, self.job.id, self.job.policy, interface=interface)
        link = links.for_guest(self.job.id, private_network=False) if interface else None
        self._agent.call_blocking("network.configure", {"hostname": _HOSTNAME, "link": link})
        limits = {"memory_mib": self._spec.memory_mib, "max_processes": self._spec.max_processes}
        identity = {"id": self.job.id, "hostname": _HOSTNAME, "entropy": secrets.token_hex(64), "time": time.time()}
        self._agent.call_blocking("setup", {"run_folders": disk.config.run_folders, **limits, **identity})

    def commit(self) -> Record:
        """End the guest, with whatever a step left running, and keep its disk."""
        listed = self._agent.call_blocking("image.run_folders").get("items")
        record = Record(key=f"step-{secrets.token_hex(16)}", config=Config.model_validate({"run_folders": listed}))
        self.runtime.stop(self._spec)
        with self.job.file("step") as copy:
            self.runtime.copy(self._spec, copy)
            self.job.keep(copy / DISK, record)
        self.close()
        return record

    def close(self) -> None:
        control.drop(self.job.layout, self.job.id)
        self.runtime.destroy(self.job.id)
        self._spec = replace(self._spec, image="")

    def run(self, argv: list[str], env: dict[str, str], user: str, workdir: str) -> None:
        """Run a step's command, with its output in the log."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        spec = {"command": argv, "env": env, "user": user or "root", "cwd": workdir, "merge_stderr": True}
        ended, last = self._pipe(spec, None, lambda data: self.job.log(decoder.decode(data)), "stdout")
        if (code := ended.get("exit_code")) != 0:
            if not control.is_serving(self.job.layout, self.job.id):
                raise PlatformFault("The egress proxy restarted, which cut the step's connections.")
            how = str(ended.get("message") or f"It ended with code {code}.")[:300]
            raise ImageError("build_failed", f"{how} Its last output:\n{last}" if last else how)

    def pack(self, target: Path, operation: str, **args: Any) -> Packed:
        """Have one of `guest.build`'s operations write a tar."""
        with target.open("wb") as file:

            def write(data: bytes) -> None:
                if file.write(data) and file.tell() > self.job.limit_bytes:
                    raise self.job.too_large()

            return Packed.model_validate_json(self._operate(operation, args, None, write))

    def change(self, operation: str, source: Path | None = None, **args: Any) -> None:
        """Have one of `guest.build`'s operations change the disk, perhaps from a tar."""
        self._operate(operation, args, source, lambda _: None)

    def _operate(self, operation: str, args: Message, source: Path | None, write: Callable[[bytes], None]) -> str:
        argv = [f"{system.MOUNT_POINT}/bin/run", "guest.build", operation, json.dumps(args)]
        ended, said = self._pipe({"command": argv, "user": "root", "cwd": "/"}, source, write, "stderr")
        if ended.get("exit_code") != 0:
            raise ImageError("build_failed", said or str(ended.get("message"))[:300])
        return said

    def _pipe(
        self, spec: Message, source: Path | None, write: Callable[[bytes], None], kept: str
    ) -> tuple[Message, str]:
        """Run a command with `source` as its input, passing its stdout to `write`.

        Return how it ended, and the end of the stream named by `kept`.
        """
        last = bytearray()

        async def talk() -> Message:
            async with self._agent.open("commands.pipe", spec) as stream:
                feeding, name = asyncio.create_task(_feed(stream, source)), "stdout"
                async for item in stream:
                    if not isinstance(item, bytes):
                        name = item.get("stream", name)
                        continue
                    if name == "stdout":
                        write(item)
                    if name == kept:
                        last[:] = (last + item[-_KEPT_BYTES:])[-_KEPT_BYTES:]
                feeding.cancel()
                return await stream.result()

        async def watched() -> Message:
            talking = asyncio.create_task(talk())
            while not (await asyncio.wait([talking], timeout=_CHECK_EVERY_S))[0]:
                self.job.check()
            return talking.result()

        try:
            return asyncio.run(watched()), last.decode(errors="replace").strip()
        except GuestError as error:  # such as a user or a shell that the image lacks
            raise ImageError("build_failed", str(error)) from error
        except GuestUnreachable as error:
            if self.runtime.status(self.job.id) == Status.RUNNING:
                raise PlatformFault(str(error)) from error
            raise


async def _feed(stream: Stream, source: Path | None) -> None:
    with suppress(MachineError, ConnectionError):  # it has ended early, and its result says why
        if source:
            with source.open("rb") as file:
                while data := file.read(CHUNK_BYTES):
                    await stream.send(data)
        await stream.end()
