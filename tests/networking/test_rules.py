"""The decisions alone. Nothing here sends a packet."""

import asyncio
from ipaddress import IPv6Address
from types import SimpleNamespace

import pytest

from machines import shell
from machines.errors import MachineError
from machines.network import addresses, namespaces, policy, ruleset
from machines.network.egress.public_address import PublicAddress
from machines.network.egress.resolver import Resolver, Unanswered
from machines.network.egress.substitution import Substitution
from machines.network.perimeter import Perimeter
from machines.network.policy import BoundSecret, Policy

METADATA = ["169.254.169.254", "100.100.100.200", "168.63.129.16", "fd00:ec2::254", "::ffff:169.254.169.254"]
LOCAL = ["127.0.0.1", "0.0.0.0", "::1", "::", "fe80::1"]
PRIVATE = ["10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fd12::1", "64:ff9b::a01:203", "2002:a01:203::"]


def admits(address, port=443, **settings):
    perimeter = Perimeter.from_environment({f"ROOST_EGRESS_{name.upper()}": text for name, text in settings.items()})
    return namespaces.inside_new(lambda: perimeter.admits(addresses.parse(address), port))


@pytest.mark.parametrize("address", [*METADATA, *LOCAL, *PRIVATE, "224.0.0.1", "ff02::1"])
def test_internal_addresses_are_closed(address):
    assert not admits(address)


@pytest.mark.parametrize("address", METADATA + LOCAL)
def test_opening_a_range_does_not_open_metadata_or_the_host(address):
    assert not admits(address, open="0.0.0.0/0, ::/0")


def test_the_operator_opens_and_closes_ranges_and_ports():
    assert admits("11.0.0.1") and admits("2600::1")
    assert not admits("11.0.0.1", close="11.0.0.0/8")
    assert admits("10.1.2.3", open="10.1.0.0/16") and not admits("10.2.0.1", open="10.1.0.0/16")
    assert admits("fd12::1", open="[fd12::1]:443") and not admits("fd12::1", 22, open="[fd12::1]:443")
    with pytest.raises(MachineError, match="ROOST_EGRESS_OPEN: 'mirror'"):
        admits("10.1.2.3", open="mirror")


class Zone(Resolver):
    """Answers from a table, and not at all while that is empty."""

    def __init__(self, **table):
        self.table = table

    async def records(self, name, kind):
        if not self.table:
            raise Unanswered
        return [SimpleNamespace(address=address) for address in self.table.get(kind.name, ())]


def test_what_the_public_url_resolves_to_is_closed_unless_it_is_opened_by_itself():
    def still_open(url):
        asyncio.run(PublicAddress(url, perimeter, zone).close())
        return namespaces.inside_new(lambda: [each for each in tried if perimeter.admits(addresses.parse(each), 22)])

    tried, zone = ["11.0.0.1", "11.0.0.2", "11.0.0.3", "2600::1"], Zone(A=["11.0.0.1"], AAAA=["2600::1"])
    perimeter = Perimeter.from_environment({"ROOST_EGRESS_OPEN": "11.0.0.0/8 11.0.0.1:443"})
    assert still_open("http://localhost:8000") == tried
    assert still_open("https://roost.test") == ["11.0.0.2", "11.0.0.3"]
    assert perimeter.admits(addresses.parse("11.0.0.1"), 443)
    zone.table = {}
    assert still_open("https://roost.test") == ["11.0.0.2", "11.0.0.3"]
    zone.table = {"A": ["11.0.0.2"]}
    assert still_open("https://roost.test") == ["11.0.0.3"]
    assert still_open("http://11.0.0.3:8000") == []


def test_the_kernel_takes_a_ruleset_that_refuses_every_closed_range():
    def load():
        shell.run("nft", "-f", "-", stdin=ruleset.render(Perimeter(), IPv6Address("fd12::1"), offline=False))
        return shell.run("nft", "list", "chain", "inet", "roost", "outward")

    loaded = namespaces.inside_new(load)
    for network in ("169.254.0.0/16", "10.0.0.0/8", "127.0.0.0/8", "168.63.129.16", "::/3", "8000::/1"):
        assert f"daddr {network} goto refuse" in loaded


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("\ufeffExample.COM.\r\n", "example.com"),
        ("*.Bücher.example", "*.xn--bcher-kva.example"),
        ("203.0.113.9/24", "203.0.113.0/24"),
        ("2001:DB8::1", "2001:db8::1/128"),
    ],
)
def test_a_rule_has_one_form(typed, kept):
    assert policy.rule(typed) == kept


@pytest.mark.parametrize("typed", ["", "*", "https://example.com", "example.com:443", "a.*.com", "0x7f.1", "a b"])
def test_what_is_no_rule_is_refused_with_advice(typed):
    with pytest.raises(ValueError, match="Write it like"):
        policy.rule(typed)


def test_a_wildcard_covers_only_the_names_below_it():
    rules = Policy("allowlist", allow=["*.example.com"], deny=["bad.example.com"])
    assert rules.permits("a.example.com") and rules.permits("a.b.example.com")
    assert not any(map(rules.permits, ["example.com", "anexample.com", "a.example.com.net", "bad.example.com"]))


def test_an_echoed_secret_is_hidden_wherever_the_response_is_cut():
    body = b"your key is s3cret-value, s3"
    for cut in range(len(body)):
        substitution = Substitution([BoundSecret("placeholder", "s3cret-value", ["example.com"])])
        substitution.request(b"/", [(b"Key", b"placeholder")])
        passed = substitution.hide_in_body(body[:cut]) + substitution.hide_in_body(body[cut:]) + substitution.rest()
        assert passed == b"your key is ************, s3"
