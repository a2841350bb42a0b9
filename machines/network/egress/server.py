"""Takes root's instructions; machines/network/control.py is the other side."""

import asyncio
import json
import os
import socket
import struct
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from anyio.streams.buffered import BufferedByteReceiveStream

from machines.layout import Layout
from machines.network import addresses, control
from machines.network.addresses import Address
from machines.network.egress.channel import BROKEN, Channel, read, readable
from machines.network.egress.enforcer import PolicyEnforcer, Shared
from machines.network.egress.guest import Capacity, Guest
from machines.network.egress.journal import Journal
from machines.network.egress.public_address import PublicAddress
from machines.network.policy import Policy

_GATEWAY_SOCKETS = 4


class Server:
    def __init__(self, layout: Layout, open_files: int) -> None:
        self._layout = layout
        self._shared = Shared()
        self._capacity = Capacity(open_files // 4)  # two descriptors each, and half of all in reserve
        self._guests: dict[str, Guest] = {}

    async def run(self) -> None:
        public = PublicAddress(os.environ.get("ROOST_URL", ""), self._shared.perimeter, self._shared.resolver)
        await public.close()
        tasks: set[asyncio.Task[None]] = {asyncio.create_task(public.keep_closed())}
        with _listener(control.control_socket(self._layout), 0o600) as listener:
            while True:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
                tasks.add(task := asyncio.create_task(self._handle_control(Channel(connection))))
                task.add_done_callback(tasks.discard)

    async def _handle_control(self, root: Channel) -> None:
        async def reply(**fields: Any) -> None:
            with suppress(*BROKEN):  # root gave up waiting, and asks again
                await root.send(json.dumps(fields).encode() + b"\n")

        async with root:
            _, uid, _ = struct.unpack("iII", root.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if uid != 0:
                return
            await readable(root.socket)
            sockets = [socket.socket(fileno=fd) for fd in socket.recv_fds(root.socket, 1, _GATEWAY_SOCKETS)[1]]
            request = json.loads(await BufferedByteReceiveStream(root).receive_until(b"\n", control.MAX_LINE_BYTES))
            match request["op"]:
                case "serve":
                    policy = Policy.from_json(request["policy"])
                    await reply(listening=await self._serve(request["id"], policy, request["link"], sockets))
                case "drop":
                    await self._drop(request["id"])
                    await reply()
                case "is_serving":
                    await reply(serving=request["id"] in self._guests)
                case "collect":
                    modes = {guest_id: guest.enforcer.policy.mode for guest_id, guest in self._guests.items()}
                    await reply(serving=modes, log=self._shared.journal.collect())
                case "serve_job":
                    job = self._new_guest(request["id"], Policy.from_json(request["policy"]), None, own_log=True)
                    job.listen_for_job(*sockets)
                    try:
                        await reply()
                        await read(root)
                        await reply(refusals=job.enforcer.shared.journal.refusals())
                        await root.finish()
                    except BROKEN:  # root did not ask
                        pass
                    finally:
                        await job.close()

    async def _serve(self, guest_id: str, policy: Policy, link: int | None, sockets: list[socket.socket]) -> bool:
        """Start serving a guest, or change its policy. Return False if root must first send this link's sockets."""
        if (guest := self._guests.get(guest_id)) and guest.link == link:
            guest.enforcer.change(policy)
            return True
        await self._drop(guest_id)
        if link and not sockets:
            return False
        guest = self._new_guest(guest_id, policy, link)
        if link:
            guest.listen_in_gateway(*sockets)
        else:
            guest.listen_as_proxy(_listener(control.stream_socket(self._layout, guest_id), 0o660))
        self._guests[guest_id] = guest
        return True

    async def _drop(self, guest_id: str) -> None:
        control.stream_socket(self._layout, guest_id).unlink(missing_ok=True)
        if guest := self._guests.pop(guest_id, None):
            await guest.close()

    def _new_guest(self, guest_id: str, policy: Policy, link: int | None, *, own_log: bool = False) -> Guest:
        shared = replace(self._shared, journal=Journal()) if own_log else self._shared
        return Guest(PolicyEnforcer(guest_id, policy, shared), self._capacity, self._find_peer, link)

    def _find_peer(self, asker: PolicyEnforcer, name: str) -> Address | None:
        if network := asker.policy.private_network:
            for guest_id, guest in self._guests.items():
                policy = guest.enforcer.policy
                if (policy.private_network, policy.hostname) == (network, name.removesuffix(".internal")):
                    return addresses.private_address(guest_id)
        return None


def _listener(path: Path, mode: int) -> socket.socket:
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(os.fspath(path))
    path.chmod(mode)
    listener.listen(512)
    listener.setblocking(False)
    return listener
