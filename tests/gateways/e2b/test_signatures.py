"""What it costs to check a signed URL, which anyone can send, and which grants it is tried against."""

from unittest import mock

import pytest
from e2b.sandbox.signature import get_signature

from accounts import teams
from accounts.models import ApiKey
from billing import defaults
from common.errors import Unauthenticated
from gateways.e2b import signatures, tokens
from gateways.e2b.models import Grant, Sandbox
from workspaces.lifecycle.states import State
from workspaces.models import Host, Workspace

WRONG = {"path": "a" * 100_000, "signature": f"v1_{'A' * 43}"}


@pytest.fixture
def granted(db, monkeypatch):
    """Makes a team with a running sandbox, and that many grants on it."""

    def granted(name, count):
        user, team = teams.create_user_with_team(f"{name}@example.com", None, name)
        size = {"cpu": 1, "memory_mib": 128, "disk_gib": 1, "state": State.RUNNING, "wanted": State.RUNNING}
        workspace = Workspace.objects.create(name=name, team=team, host=host, **size)
        sandbox = Sandbox.objects.create(workspace=workspace)
        made = (ApiKey(team=team, user=user, digest=f"{name}{number}", scopes=["use"]) for number in range(count))
        return Grant.objects.bulk_create(Grant(sandbox=sandbox, key=key) for key in ApiKey.objects.bulk_create(made))

    defaults.install()
    host = Host.objects.create(name="h", cpu=4, memory_mib=4096, free_bytes=2**40)
    monkeypatch.setattr(signatures, "_candidates", signatures._Candidates())
    monkeypatch.setattr(signatures, "_FRESH_S", 3600)
    return granted


def is_accepted(grant, sandbox_id=None):
    signature = get_signature("file", "read", None, tokens.issue("envd", grant.sandbox_id, grant.key_id))["signature"]
    try:
        caller, found = signatures.signer({"path": "file", "signature": signature}, "read", sandbox_id)
    except Unauthenticated:
        return False
    return (caller.key.id, found) == (grant.key_id, grant.sandbox_id)


def test_a_wrong_signature_derives_no_token_and_hashes_its_path_once(granted, django_assert_num_queries):
    assert is_accepted(granted("a", 1000)[0])
    with (
        mock.patch.object(tokens, "issue") as issue,
        mock.patch.object(signatures.hashlib, "sha256", wraps=signatures.hashlib.sha256) as sha256,
        django_assert_num_queries(0),  # beside the prepared one for the newest grants
        pytest.raises(Unauthenticated),
    ):
        signatures.signer(WRONG, "read", None)
    assert not issue.called and len([call for call in sha256.call_args_list if call.args]) == 1


@pytest.mark.parametrize("count", [1, 100])
def test_new_grants_count_at_once(granted, count):
    assert is_accepted(granted("a", 50)[0])
    assert is_accepted(granted("b", count)[0])


def test_a_team_with_many_grants_pushes_out_only_its_own(granted, monkeypatch):
    monkeypatch.setattr(signatures, "MAX_TRIED", 10)
    quiet, noisy = granted("quiet", 3), granted("noisy", 60)
    assert all(map(is_accepted, [*quiet, noisy[-1]]))
    assert not is_accepted(noisy[0]) and is_accepted(noisy[0], noisy[0].sandbox_id)


def test_what_is_held_in_memory_does_not_outlast_a_pause(granted):
    [grant] = granted("a", 1)
    assert is_accepted(grant)
    Workspace.objects.update(wanted=State.SUSPENDED)
    assert not is_accepted(grant)
