"""How the agent's `sudo` reads an image's sudoers and its own command line."""

import pytest

from guest.sudo import options
from guest.sudo.sudoers import Policy

ANN = frozenset(["ann", "#1000", "%staff", "%#50"])
ROOT = frozenset(["root", "#0", "%root"])
POSTGRES = frozenset(["postgres", "#105"])


@pytest.fixture
def policy(tmp_path):
    def read(text):
        (tmp_path / "sudoers").write_bytes(text.encode())
        return Policy(ANN, str(tmp_path / "sudoers"))

    return read


def verdict(policy, command="/usr/bin/id", target=ROOT):
    grant = policy.grant(target, None, command.split())
    return "no" if grant is None else "password" if grant.needs_password else "yes"


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("ann ALL=(ALL:ALL) NOPASSWD: ALL", "yes"),
        ("\r\n# a note\r\nann ALL = (ALL) NOPASSWD:ALL\r\n", "yes"),
        ("%staff ALL=NOPASSWD: ALL", "yes"),
        ("#1000 ALL=NOPASSWD: \\\n  /usr/bin/", "yes"),
        ("User_Alias TEAM = bob, ann\nCmnd_Alias LOOK = /usr/bin/i*\nTEAM ALL=NOPASSWD: LOOK", "yes"),
        ("Defaults:ann !authenticate\nann ALL=ALL", "yes"),
        ("ann ALL=(ALL) ALL", "password"),
        ("Defaults:bob !authenticate\nann ALL=ALL", "password"),
        ("ann ALL=NOPASSWD: ALL\nann ALL=PASSWD: /usr/bin/id", "password"),
        ("", "no"),
        ("# ann ALL=NOPASSWD: ALL", "no"),
        ("bob ALL=NOPASSWD: ALL", "no"),
        ("ALL, !ann ALL=NOPASSWD: ALL", "no"),
        ("ann elsewhere=NOPASSWD: ALL", "no"),
        ("ann ALL=(postgres) NOPASSWD: ALL", "no"),
        ("ann ALL=NOPASSWD: ALL, !/usr/bin/id", "no"),
        ("ann ALL=NOPASSWD: /usr/bin/id -u", "no"),
        ("ann ALL=NOPASSWD:NOEXEC: ALL", "no"),
        ("User_Alias A = B\nUser_Alias B = A\nA ALL=NOPASSWD: ALL", "no"),
    ],
)
def test_the_last_matching_rule_decides(policy, rules, expected):
    assert verdict(policy(rules)) == expected


def test_a_rule_binds_the_arguments_and_the_target(policy):
    rules = policy('ann ALL=(postgres) NOPASSWD: /usr/bin/psql -c *, /usr/bin/id ""')

    assert verdict(rules, "/usr/bin/psql -c select", POSTGRES) == "yes"
    assert verdict(rules, "/usr/bin/psql -f script", POSTGRES) == "no"
    assert verdict(rules, "/usr/bin/psql -c select", ROOT) == "no"
    assert verdict(rules, "/usr/bin/id", POSTGRES) == "yes"
    assert verdict(rules, "/usr/bin/id -u", POSTGRES) == "no"


@pytest.mark.parametrize(
    ("name", "mode", "expected"), [("ann", 0o440, "yes"), ("ann.bak", 0o440, "no"), ("ann", 0o666, "no")]
)
def test_backups_and_files_that_anyone_can_write_are_not_included(policy, tmp_path, name, mode, expected):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules" / name).write_text("ann ALL=NOPASSWD: ALL")
    (tmp_path / "rules" / name).chmod(mode)

    assert verdict(policy("@includedir rules")) == expected


def test_options_end_where_the_command_begins():
    parsed = options.parse(["-En", "--user=postgres", "A=1", "--preserve-env=B,C", "ls", "-u", "--preserve-env"])

    assert parsed.flags == {"E": "", "n": "", "u": "postgres"}
    assert (parsed.variables, parsed.preserved) == ({"A": "1"}, ["B", "C"])
    assert parsed.command == ["ls", "-u", "--preserve-env"]


def test_an_unknown_option_is_named():
    with pytest.raises(options.Refusal, match="-Z"):
        options.parse(["-Z", "ls"])
