"""Answers a guest's DNS queries. No query is passed on as it came: the proxy asks its own, for permitted names only."""

from collections.abc import Callable

import dns.exception
import dns.message
import dns.rcode
import dns.rrset
from dns.rdatatype import RdataType

from machines.network.addresses import Address
from machines.network.egress.enforcer import PolicyEnforcer
from machines.network.egress.resolver import Unanswered
from machines.network.egress.routes import FAILURES, Refused
from machines.network.policy import domain

_TTL_S = 5  # so that a change of policy is soon felt, and a restarted proxy soon learns the names in use
_UDP_BYTES = 512
_FAMILIES = {RdataType.A: 4, RdataType.AAAA: 6}
_OTHER_KINDS = {RdataType.CAA, RdataType.CNAME, RdataType.MX, RdataType.NS, RdataType.SRV, RdataType.TXT}

FindPeer = Callable[[PolicyEnforcer, str], Address | None]


async def respond(enforcer: PolicyEnforcer, find_peer: FindPeer, packet: bytes, *, udp: bool) -> bytes | None:
    """Return the answer to a DNS packet, or None if the packet is not a query."""
    try:
        query = dns.message.from_wire(packet)
        (question,) = query.question
        response = dns.message.make_response(query, recursion_available=True)
    except (dns.exception.DNSException, ValueError):
        return None
    name = domain(question.name.to_text())
    try:
        if name is None or name.endswith(".arpa"):  # reverse lookups would map the company's network
            raise Refused("unknown_name")
        if records := await _records(enforcer, find_peer, name, question.rdtype):
            response.answer.append(dns.rrset.from_text_list(question.name, _TTL_S, "IN", question.rdtype, records))
    except Refused as refusal:
        response.set_rcode(dns.rcode.NXDOMAIN)  # clients retry a REFUSED, and then call it a temporary failure
        if name and refusal.reason not in FAILURES:
            enforcer.note(name, None, "dns", refusal.reason)
    except Unanswered:
        response.set_rcode(dns.rcode.SERVFAIL)
    return response.to_wire(max_size=max(_UDP_BYTES, query.payload) if udp else 65535, prefer_truncation=True)


async def _records(enforcer: PolicyEnforcer, find_peer: FindPeer, name: str, kind: RdataType) -> list[str]:
    if peer := find_peer(enforcer, name):
        return [str(peer)] if kind == RdataType.AAAA else []
    if kind in _FAMILIES:
        return [str(address) for address in await enforcer.answer(name) if address.version == _FAMILIES[kind]]
    if not enforcer.policy.permits(name):
        raise Refused(enforcer.policy.refusal(name))
    found = await enforcer.shared.resolver.records(name, kind) if kind in _OTHER_KINDS else None
    return [record.to_text() for record in found or ()]
