"""The peer gateway's process, `door`. It follows the roster in the database, and answers machines that join."""

import asyncio
import json
import logging
import os
from pathlib import Path

import django
from django.conf import settings
from django.db import DatabaseError
from pydantic import TypeAdapter, ValidationError

django.setup()

# These need Django to be set up.
from common.db import db  # noqa: E402
from common.errors import Conflict, Forbidden, RoostError  # noqa: E402
from machines.network import authority  # noqa: E402
from machines.peers.gateway import RELAY, Message, Peer, PeerGateway  # noqa: E402
from machines.sweeps import guarded  # noqa: E402
from roost.host import release  # noqa: E402
from workspaces.hosts import membership  # noqa: E402
from workspaces.models import Host  # noqa: E402

log = logging.getLogger(__name__)

ROSTER_EVERY_S = 1


class GatewayService:
    def __init__(self, plan: Message) -> None:
        """Set up the gateway from the plan that `roost.host.cluster` has put in PEER_GATEWAY_PLAN."""
        self.plan = plan
        self.first = plan["first"] and Peer(**plan["first"])
        self.certificate = authority.certificate(plan["identity"])
        self.sockets = {service: Path(path) for service, path in plan["sockets"].items()}
        offered = {RELAY: settings.LAYOUT.relay_socket} | ({} if self.first else self.sockets)
        self.gateway = PeerGateway(plan["identity"], offered, self.answer)
        self.forwarded: set[str] = set()
        self.reading = asyncio.Lock()

    async def run(self) -> None:
        if self.first:
            self.gateway.set_roster([self.first])
            for service, socket in self.sockets.items():
                await self.gateway.forward(socket, self.first.id, service)
        else:
            facts = {"address": self.plan["address"], "certificate": self.certificate, "version": release.version()}
            await db(Host.objects.filter(name=settings.ROOST_HOST_NAME).update, **facts)
            await self.read_roster()
        await self.gateway.listen(self.plan["address"])
        while True:
            try:
                await self.read_roster()
            except DatabaseError as error:
                log.warning("Keeping the last roster: %s", error)
            await asyncio.sleep(ROSTER_EVERY_S)

    async def read_roster(self) -> None:
        async with self.reading:
            peers = [
                peer for peer in await db(membership.roster, release.version()) if peer.certificate != self.certificate
            ]
            self.gateway.set_roster(peers)
            for peer in peers:
                if peer.id not in self.forwarded:
                    with guarded("open a socket to the host", peer.id):
                        await self.gateway.forward(settings.LAYOUT.peer_socket(peer.id), peer.id, RELAY)
                        self.forwarded.add(peer.id)

    async def answer(self, peer: Peer | None, question: Message) -> Message:
        try:
            reply = await db(self._decide, peer, question)
            await self.read_roster()
        except RoostError as error:
            return error.as_json()
        except ValidationError as error:
            problem = error.errors()[0]
            return {"code": "invalid_request", "message": f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"}
        except DatabaseError:
            return {"code": "unavailable", "message": "The first host's database does not answer. Try again."}
        return reply

    def _decide(self, peer: Peer | None, question: Message) -> Message:
        """Answer another host.

        An unknown one asks to join; a member asks for the settings, each time that it starts.
        """
        if self.first:
            raise Conflict("This is not the first host.", code="not_first")
        if (version := question.get("version")) != release.version():
            raise Conflict(
                f"This machine's Roost has version {version}, and the first host's has {release.version()}. "
                "Install the same release on both.",
                code="incompatible_version",
            )
        if missing := set(self.plan["external"]).difference(
            TypeAdapter(list[str]).validate_python(question.get("has"))
        ):
            message = (
                f"The first host has no private databases. Set {' and '.join(sorted(missing))} on this machine too."
            )
            raise Conflict(message, code="database_needed")
        first = Host.objects.get(name=settings.ROOST_HOST_NAME)
        if peer is None:
            host = membership.admit(membership.Application.model_validate(question), version)
            first_facts = {"id": str(first.id), "certificate": first.certificate}
            return {"id": str(host.id), "name": host.name, "first": first_facts}
        address = TypeAdapter(membership.Address).validate_python(question.get("address"))
        if not Host.objects.filter(pk=peer.id, revoked_at=None).update(address=address, version=version):
            raise Forbidden(
                "A Roost admin has revoked this host. It needs `roost join` with a new token.", code="revoked"
            )
        return {"settings": self.plan["shared"], "services": list(self.sockets)}


if __name__ == "__main__":
    asyncio.run(GatewayService(json.loads(os.environ["PEER_GATEWAY_PLAN"])).run())
