"""The nftables rules in a guest's gateway namespace.

That namespace has no route to the outside, so a mistake here can cut a guest off but cannot let it out. The rules hand
TCP to the proxy, and refuse at once what it would never carry.
"""

import socket
from collections.abc import Iterable
from ipaddress import IPv6Address

from machines.network import addresses
from machines.network.perimeter import Perimeter, Range

GUEST_INTERFACE = "guest"
PEERS_INTERFACE = "peers"
PROXY_PORT = 3129
DNS_PORT = 53
LOG_GROUP = 1

JOB_PROXY = ("127.82.79.83", 3128)
JOB = f"""
table inet roost {{
    chain divert {{
        type nat hook output priority -100
        ip daddr {JOB_PROXY[0]} accept
        meta l4proto tcp redirect to :{PROXY_PORT}
    }}
}}
"""
"""For a job's namespace, which has only loopback. Go's programs use no proxy for that, whatever they are told."""


def listen_for_diverted() -> socket.socket:
    return socket.create_server(("::", PROXY_PORT), family=socket.AF_INET6, backlog=512, dualstack_ipv6=True)


def render(perimeter: Perimeter, private_address: IPv6Address, *, offline: bool) -> str:
    peers = addresses.PRIVATE_NETWORKS
    outward = [
        *_verdicts([Range(addresses.STAND_INS), *perimeter.opened], "accept"),
        *_verdicts(map(Range, addresses.CLOSED), "goto refuse"),
        "accept",
    ]
    return f"""
flush ruleset
table inet roost {{
    chain refuse {{
        limit rate 20/second burst 50 packets log group {LOG_GROUP} snaplen 64 queue-threshold 1
        meta l4proto tcp reject with tcp reset
        reject with icmpx admin-prohibited
    }}
    chain outward {{
        {"goto refuse" if offline else "; ".join(outward)}
    }}
    chain guard {{
        type filter hook prerouting priority mangle; policy drop
        icmpv6 type {{ nd-neighbor-solicit, nd-neighbor-advert }} accept
        iifname "{PEERS_INTERFACE}" ip6 saddr {peers} ip6 daddr {private_address} accept
        iifname != "{GUEST_INTERFACE}" drop
        ip6 saddr {private_address} ip6 daddr {peers} accept
        ip6 daddr {peers} goto refuse
        meta pkttype != host drop
        ct state established,related accept
        ip daddr {addresses.GATEWAY_V4} meta l4proto {{ tcp, udp }} th dport {DNS_PORT} accept
        meta l4proto tcp goto outward
        goto refuse
    }}
    chain divert {{
        type nat hook prerouting priority dstnat
        ip6 daddr {peers} accept
        ip daddr {addresses.GATEWAY_V4} meta l4proto {{ tcp, udp }} th dport {DNS_PORT} accept
        meta l4proto tcp redirect to :{PROXY_PORT}
    }}
}}
"""


def _verdicts(ranges: Iterable[Range], verdict: str) -> Iterable[str]:
    for each in ranges:
        port = f" tcp dport {each.port}" if each.port else ""
        yield f"{'ip' if each.network.version == 4 else 'ip6'} daddr {each.network}{port} {verdict}"
