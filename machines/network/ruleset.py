"""The nftables rules on the host's end of a link.

That namespace has no route to anywhere, so a mistake here can cut a guest off but cannot let it out.
"""

from machines.network import addresses

GUEST_INTERFACE = "guest"
PEERS_INTERFACE = "peers"
PROXY_PORT = 3129
DNS_PORT = 53


def render(private_address: str) -> str:
    peers = addresses.PRIVATE_NETWORKS
    return f"""
flush ruleset
table inet roost {{
    chain divert {{
        type nat hook prerouting priority dstnat
        iifname != "{GUEST_INTERFACE}" accept
        ip6 daddr {peers} accept
        meta l4proto {{ tcp, udp }} th dport {DNS_PORT} redirect to :{DNS_PORT}
        meta l4proto tcp redirect to :{PROXY_PORT}
    }}
}}
"""
