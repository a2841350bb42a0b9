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
from machines.network.egress.enforcer import PolicyEnforcer
from machines.network.egress.routes import Refused, Target
from machines.network.egress.sniffing import Sniffed, sniff
from machines.network.egress.web import HttpSession

_WEB_PORTS = (80, 443)
_WEB_TIMEOUT_S = 60
_FIRST_BYTES_TIMEOUT_S = 0.2
"""How long a client may be silent before the proxy supposes that the server speaks first, as MySQL and SMTP do."""
_SO_ORIGINAL_DST = 80
_TLS_ACCESS_DENIED = bytes.fromhex("15 0303 0002 02 31")


async def diverted(enforcer: PolicyEnforcer, client: Channel) -> None:
    """Carry a connection that the gateway namespace's rules turned to the proxy."""
    if addresses.parse(client.socket.getsockname()[0]).version == 4:
        original = client.socket.getsockopt(socket.IPPROTO_IP, _SO_ORIGINAL_DST, 16)
        address = original[4:8]
    else:
        original = client.socket.getsockopt(socket.IPPROTO_IPV6, _SO_ORIGINAL_DST, 28)
        address = original[8:24]
    await _carry(enforcer, client, Target(None, addresses.parse(address), int.from_bytes(original[2:4])))


async def proxied(enforcer: PolicyEnforcer, client: Channel) -> None:
    """Carry a connection from a program that was told to use an HTTP proxy."""
    if target := await HttpSession(enforcer, client, None).run():
        await _carry(enforcer, client, target)


async def _carry(enforcer: PolicyEnforcer, client: Channel, dialled: Target) -> None:
    target = replace(dialled, name=dialled.name or enforcer.name_of(dialled.address))
    sniffed = Sniffed("tcp")
    inspects_names = enforcer.policy.inspects_names or enforcer.shared.dialer.sends_names
    try:
        if dialled.port in _WEB_PORTS and inspects_names:
            sniffed = await asyncio.wait_for(sniff(client), _WEB_TIMEOUT_S)
        elif inspects_names:
            try:
                sniffed = await asyncio.wait_for(sniff(client), _FIRST_BYTES_TIMEOUT_S)
            except TimeoutError:
                if await _server_spoke_first(enforcer, client, target):
                    return
                sniffed = await sniff(client)
        target = replace(target, name=sniffed.name or target.name)

        if sniffed.protocol == "http":
            await HttpSession(enforcer, client, target).run()
        elif sniffed.name and enforcer.policy.secrets_for(sniffed.name):
            await _end_tls(enforcer, client, target)
        elif sniffed.name or sniffed.protocol == "ssh" or dialled.port not in _WEB_PORTS:
            await _pass_through(enforcer, client, target, sniffed)
        else:
            await _pass_unnamed(enforcer, client, target, sniffed)
    except Refused as refusal:
        enforcer.note(target.host, target.port, sniffed.protocol, refusal.reason)
        if sniffed.protocol == "tls":
            await client.send(_TLS_ACCESS_DENIED)
        else:
            client.reset()


async def _pass_through(enforcer: PolicyEnforcer, client: Channel, target: Target, sniffed: Sniffed) -> None:
    route = await enforcer.route(target)
    with enforcer.using(route):
        async with await enforcer.shared.dialer.connect(route) as server:
            enforcer.note(target.host, target.port, sniffed.protocol)
            await tunnel(client, server)


async def _pass_unnamed(enforcer: PolicyEnforcer, client: Channel, target: Target, sniffed: Sniffed) -> None:
    """Carry a connection to a web port that names no site.

    Under an allow list its address must be allowed: many sites share one, so an allowed name that resolved to it is not
    enough.
    """
    if enforcer.policy.mode == "allowlist" and target.name:
        if not enforcer.policy.permits(None, target.address):
            raise Refused("unnamed")
        target = replace(target, name=None)
    await _pass_through(enforcer, client, target, sniffed)


async def _server_spoke_first(enforcer: PolicyEnforcer, client: Channel, target: Target) -> bool:
    """Connect for a silent client, and see which side speaks first.

    Unless the client turns out to speak HTTP or TLS, which has yet to be checked, carry the connection to its end and
    return True.
    """
    named = False

    async def await_name() -> None:
        nonlocal named
        named = (await sniff(client)).protocol in ("http", "tls")

    route = await enforcer.route(target)
    with enforcer.using(route):
        async with await enforcer.shared.dialer.connect(route) as server:
            await race(await_name(), server.await_input())
            if not named:
                enforcer.note(target.host, target.port, "tcp")
                await tunnel(client, server)
    return not named


async def _end_tls(enforcer: PolicyEnforcer, client: Channel, target: Target) -> None:
    await enforcer.route(target)
    context = _server_context(enforcer.policy.authority, target.host, int(time.time() // 86400))
    async with asyncio.timeout(_WEB_TIMEOUT_S):
        plain = await TLSStream.wrap(client, server_side=True, ssl_context=context, standard_compatible=False)
    await HttpSession(enforcer, plain, target, tls=True).run()
    with suppress(TimeoutError):
        await asyncio.wait_for(plain.unwrap(), 1)  # tells the client that nothing was cut off


@lru_cache(256)
def _server_context(signer: str, name: str, _day: int) -> ssl.SSLContext:
    return authority.server_context(signer, name)
