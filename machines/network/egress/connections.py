"""Carries one TCP connection of a guest."""

import asyncio
import socket
import ssl
import time
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from anyio.streams.tls import TLSStream

from machines.network import addresses, authority
from machines.network.egress.channel import Channel, race, tunnel
from machines.network.egress.judge import Judge
from machines.network.egress.opening import Opening, sniff
from machines.network.egress.routes import Refused, Target
from machines.network.egress.web import Conversation

_WEB_PORTS = (80, 443)
_WEB_PATIENCE_S = 60
_PATIENCE_S = 0.2
"""How long a client may be silent before the proxy supposes that the server speaks first, as MySQL and SMTP do."""
_SO_ORIGINAL_DST = 80
_TLS_ACCESS_DENIED = bytes.fromhex("15 0303 0002 02 31")


async def diverted(judge: Judge, client: Channel) -> None:
    """A connection that the gate's rules turned to the proxy."""
    if addresses.parse(client.socket.getsockname()[0]).version == 4:
        original = client.socket.getsockopt(socket.IPPROTO_IP, _SO_ORIGINAL_DST, 16)
        address = original[4:8]
    else:
        original = client.socket.getsockopt(socket.IPPROTO_IPV6, _SO_ORIGINAL_DST, 28)
        address = original[8:24]
    await _carry(judge, client, Target(None, addresses.parse(address), int.from_bytes(original[2:4])))


async def proxied(judge: Judge, client: Channel) -> None:
    """A connection from a program that was told to use an HTTP proxy."""
    if target := await Conversation(judge, client, None).run():
        await _carry(judge, client, target)


async def _carry(judge: Judge, client: Channel, dialled: Target) -> None:
    target = replace(dialled, name=dialled.name or judge.name_of(dialled.address))
    opening = Opening("tcp")
    minds_names = judge.policy.minds_names or judge.outside.dialer.sends_names
    try:
        if dialled.port in _WEB_PORTS and minds_names:
            opening = await asyncio.wait_for(sniff(client), _WEB_PATIENCE_S)
        elif minds_names:
            try:
                opening = await asyncio.wait_for(sniff(client), _PATIENCE_S)
            except TimeoutError:
                if await _server_spoke_first(judge, client, target):
                    return
                opening = await sniff(client)
        target = replace(target, name=opening.name or target.name)

        if opening.protocol == "http":
            await Conversation(judge, client, target).run()
        elif opening.name and judge.policy.secrets_for(opening.name):
            await _end_tls(judge, client, target)
        elif opening.name or opening.protocol == "ssh" or dialled.port not in _WEB_PORTS:
            await _pass_through(judge, client, target, opening)
        else:
            await _pass_unnamed(judge, client, target, opening)
    except Refused as refusal:
        judge.note(target.host, target.port, opening.protocol, refusal.reason)
        if opening.protocol == "tls":
            await client.send(_TLS_ACCESS_DENIED)
        else:
            client.reset()


async def _pass_through(judge: Judge, client: Channel, target: Target, opening: Opening) -> None:
    route = await judge.route(target)
    with judge.using(route):
        async with await judge.outside.dialer.connect(route) as server:
            judge.note(target.host, target.port, opening.protocol)
            await tunnel(client, server)


async def _pass_unnamed(judge: Judge, client: Channel, target: Target, opening: Opening) -> None:
    """Many sites share one web server's address, so an allowed name that resolved to it is not enough."""
    if judge.policy.mode == "allowlist" and target.name:
        if not judge.policy.permits(None, target.address):
            raise Refused("unnamed")
        target = replace(target, name=None)
    await _pass_through(judge, client, target, opening)


async def _server_spoke_first(judge: Judge, client: Channel, target: Target) -> bool:
    """If so, carry the connection to its end. If the client was only slow, what it says has yet to be judged."""
    named = False

    async def await_name() -> None:
        nonlocal named
        named = (await sniff(client)).protocol in ("http", "tls")

    route = await judge.route(target)
    with judge.using(route):
        async with await judge.outside.dialer.connect(route) as server:
            await race(await_name(), server.await_input())
            if not named:
                judge.note(target.host, target.port, "tcp")
                await tunnel(client, server)
    return not named


async def _end_tls(judge: Judge, client: Channel, target: Target) -> None:
    await judge.route(target)
    context = _server_context(judge.policy.authority, target.host, int(time.time() // 86400))
    async with asyncio.timeout(_WEB_PATIENCE_S):
        plain = await TLSStream.wrap(client, server_side=True, ssl_context=context, standard_compatible=False)
    await Conversation(judge, plain, target, tls=True).run()
    with suppress(TimeoutError):
        await asyncio.wait_for(plain.unwrap(), 1)  # tells the client that nothing was cut off


@lru_cache(256)
def _server_context(signer: str, name: str, _day: int) -> ssl.SSLContext:
    return authority.server_context(signer, name)
