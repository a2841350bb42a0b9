"""The gateway. Whatever a client asks for happens in the guest: the host runs nothing and dials nothing for it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import ExitStack, asynccontextmanager
from typing import Any

import asyncssh
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from django.conf import settings
from django.db import OperationalError

from accounts import revocation
from accounts.callers import Caller
from common.connection_limit import ConnectionLimit
from common.db import db
from common.errors import RoostError, Unauthenticated, Unavailable
from common.racing import first
from guest.wire import Message
from terminals import piping
from terminals.ssh import keys, sessions
from terminals.ssh.channels import Peer, Session
from workspaces.agent.guests import Guest
from workspaces.models import Workspace

log = logging.getLogger(__name__)

_FAILED = 255
_connections = ConnectionLimit(64, "A key has at most {} SSH connections. Close some, or share one with ControlMaster.")
_channels = ConnectionLimit(256, "A key has at most {} SSH sessions and forwarded connections. Close some.")
_team_channels = ConnectionLimit(
    settings.ROOST_TEAM_CONNECTIONS, "A team has at most {} SSH sessions and forwarded connections. Close some."
)
_tasks: set[asyncio.Task[None]] = set()


class Connection(asyncssh.SSHServer):
    def __init__(self) -> None:
        self._fingerprint = self._workspace = self._terminal = ""
        self._undo = ExitStack()
        self._lost = asyncio.Event()

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost.set()
        self._undo.close()

    def public_key_auth_supported(self) -> bool:
        return True

    async def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        """Accept a key that is valid in some team.

        The workspace plays no part yet: anyone can offer a public key, and must learn no names by it.
        """
        fingerprint = keys.fingerprint_of(key.public_data)
        known = bool(await db(keys.callers_of, fingerprint))
        # Last, because asyncssh checks the signature next: no other offer can come between the two.
        self._offered = fingerprint
        return known

    def auth_completed(self) -> None:
        self._fingerprint = self._offered
        self._workspace, _, self._terminal = self._connection.get_extra_info("username").partition("/")
        try:
            self._undo.enter_context(_connections.slot(self._fingerprint))
        except RoostError as error:
            self._connection.disconnect(asyncssh.DISC_TOO_MANY_CONNECTIONS, error.message)

    def session_requested(self) -> Session:
        return Session(lambda session: self._run(self._serve(session), session))

    def connection_requested(self, dest_host: str, dest_port: int, orig_host: str, orig_port: int) -> Any:
        return self._forward({"host": dest_host, "port": dest_port})

    def unix_connection_requested(self, dest_path: str) -> Any:
        return self._forward({"path": dest_path})

    @asynccontextmanager
    async def _admitted(self) -> AsyncIterator[tuple[Caller, Workspace]]:
        """Check the key again for one channel, and end the block when the key is revoked."""
        try:
            with _channels.slot(self._fingerprint):
                caller, workspace = await db(keys.admit, self._fingerprint, self._workspace)
                self._workspace = str(workspace.id)  # its name may pass to another
                with _team_channels.slot(caller.team.id):
                    async with revocation.watching(caller):
                        yield caller, workspace
        except Unauthenticated:
            # Later, so that the channel can still say why.
            asyncio.get_running_loop().call_later(0.1, self._connection.close)
            raise
        except OperationalError:
            raise Unavailable("Roost's database does not answer. Try again.") from None

    def _run(self, work: Coroutine[Any, Any, None], peer: Peer) -> asyncio.Task[None]:
        async def run() -> None:
            try:
                await first(work, peer.gone(), self._gone())
            except Exception:
                log.exception("An SSH channel to %r failed", self._workspace)
            if peer.channel:
                peer.channel.close()

        _tasks.add(task := asyncio.create_task(run()))
        task.add_done_callback(_tasks.discard)
        return task

    async def _gone(self) -> None:
        await self._lost.wait()

    async def _serve(self, session: Session) -> None:
        try:
            async with self._admitted() as (caller, workspace):
                code = await sessions.serve(session, caller, workspace, self._terminal)
        except RoostError as error:
            session.say(error.message)
            code = _FAILED
        session.channel.exit(code)

    async def _forward(self, target: Message) -> Peer:
        """Forward a connection into the guest.

        The client is answered only once the guest has connected, so that it can tell a closed port.
        """
        peer, answer = Peer(), asyncio.get_running_loop().create_future()

        async def forward() -> None:
            try:
                async with self._admitted() as (caller, workspace):
                    guest = Guest(caller, workspace)
                    await guest.wake()
                    async with piping.connect(guest, target) as (stream, _):
                        answer.set_result(None)
                        await peer.opened.wait()
                        await piping.forward(stream, peer)
            except RoostError as error:
                if not answer.done():
                    answer.set_result(error.message)

        await asyncio.wait([answer, self._run(forward(), peer)], return_when=asyncio.FIRST_COMPLETED)
        if refusal := answer.result() if answer.done() else "Roost itself failed.":
            raise asyncssh.ChannelOpenError(asyncssh.OPEN_CONNECT_FAILED, refusal)
        return peer


async def serve(host: str, port: int) -> None:
    pem = keys.host_key().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    acceptor = await asyncssh.listen(
        host,
        port,
        server_factory=Connection,
        server_host_keys=[asyncssh.import_private_key(pem)],
        server_version="Roost",
        encoding=None,
        line_editor=False,
        agent_forwarding=False,
        gss_host=None,
        compression_algs=["none"],  # on one event loop, compressing for one client would slow the others
        login_timeout=30,
        max_startups=256,
        per_source_max_startups=64,
        max_auth_tries=20,
        max_sessions=64,
        keepalive_interval=30,
        keepalive_count_max=4,
    )
    await acceptor.wait_closed()
