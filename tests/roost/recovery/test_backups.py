import json
from contextlib import ExitStack
from string import Template

import httpx
import pytest
from click.testing import CliRunner

from machines.archive import chunks
from roost import cli
from roost.host.backups.places import Place
from roost.host.backups.repository import Repository
from roost.host.programs import CODE
from tests.support import run, scratch, temporary_workspace
from tests.support.stack import free_port

A_PAST_MONTH = """
    import uuid
    from datetime import timedelta
    from accounts.models import Team
    from billing import invoices, periods
    from billing.models import Interval, Rate

    start = periods.now() - timedelta(days=70)
    Rate.objects.create(resource="cpu", price="0.05", starts_at=start)
    Interval.objects.create(
        team=Team.objects.earliest("created_at"), kind="workspace", subject_id=uuid.uuid4(), name="old", vcpu=2,
        started_at=start, ended_at=start + timedelta(days=3),
    )
    invoices.close_due()
"""
ZSTANDARD = bytes.fromhex("28b52ffd")
CONTENT = "find ~ /data -xdev -name lost+found -prune -o -type f -printf '%m %u ' -exec sha256sum {} ';' | sort"


def back_up(stack, place, *options):
    return stack.roost("backup", f"--data-dir={stack.data_dir}", *options, str(place))


def restore(stack, place, *options):
    return stack.roost("restore", f"--data-dir={stack.data_dir}", *options, str(place))


def size_of(place):
    return sum(file.stat().st_size for file in place.rglob("*") if file.is_file())


def ids_in(place):
    return sorted(file.name for file in (place / "backups").iterdir())


def run_timers_unit(stack, place, **settings):
    """The command in deploy/roost-backup.service, with its variables filled in as systemd does."""
    unit = dict(line.split("=", 1) for line in (CODE / "deploy/roost-backup.service").open() if "=" in line)
    variables = dict(pair.split("=") for pair in unit["Environment"].split())
    variables |= {"ROOST_BACKUP_URL": str(place), **settings}
    _, *words = (Template(word).substitute(variables) for word in unit["ExecStart"].split())
    return stack.roost(*words, f"--data-dir={stack.data_dir}")


def succeeded(done):
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "cast",
    [
        pytest.param([("container", None)], id="one"),
        pytest.param(
            [("microvm", None), ("gvisor", None), ("gvisor", "suspend"), ("container", "archive")],
            id="every-kind",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_restored_backup_has_the_same_files_keys_and_invoices(stack, api, place, spare, cast):
    (password := place.with_name("password")).write_text("correct horse\n")
    encrypted = f"--password-file={password}"
    if not api.get("/invoices").json()["items"]:
        stack.python(A_PAST_MONTH)
    invoices = api.get("/invoices").json()["items"]
    assert sum(float(invoice["total"]) for invoice in invoices) >= 7.2
    api.post("/secrets", json={"name": "TOKEN", "value": "sealed"})
    before = []
    with ExitStack() as made:
        for runtime, action in cast:
            volume = api.post("/volumes", json={"size_gib": 1}).json()
            made.callback(api.delete, f"/volumes/{volume['id']}")
            body = {"volumes": [{"volume": volume["id"]}], "network": {"secrets": ["TOKEN"]}}
            workspace = made.enter_context(temporary_workspace(api, runtime=runtime, **body))
            run(api, workspace, "head -c 3000000 /dev/urandom >unsynced; date +%N >/data/file; chmod 640 /data/file")
            before.append((workspace, action, run(api, workspace, CONTENT)["stdout"]))
            if action:
                api.post(f"/workspaces/{workspace['id']}/{action}").raise_for_status()
        succeeded(back_up(stack, place, encrypted))
        first = size_of(place)
        succeeded(back_up(stack, place, encrypted))
        print(f"The first backup has {first} bytes, and the second adds {size_of(place) - first}.")
        assert size_of(place) - first < 0.02 * first
        assert run(api, before[0][0], "echo too late >later")["exit_code"] == 0
    succeeded(back_up(stack, place, encrypted))  # the workspaces are gone from this one
    assert not [file for file in place.rglob("*") if file.is_file() and file.read_bytes().startswith(ZSTANDARD)]

    succeeded(restore(spare, place, encrypted, f"--backup={ids_in(place)[1]}"))
    with spare.start().client(stack.api_key) as restored:
        assert restored.get("/invoices").json()["items"] == invoices
        for workspace, action, content in before:
            state = restored.get(f"/workspaces/{workspace['id']}").json()["state"]
            assert state == ("archived" if action == "archive" else "suspended")
            assert "/data/file" in content and run(restored, workspace, CONTENT)["stdout"] == content
            assert run(restored, workspace, "echo $TOKEN")["stdout"] == "sealed\n"
        assert "from a backup" in restored.get(f"/workspaces/{before[0][0]['id']}").json()["memory_lost"]


def test_the_timer_removes_only_its_own_old_backups_and_the_metrics_follow(stack, place):
    def metrics():
        lines = httpx.get(f"{stack.url}/metrics", headers=headers, trust_env=False).text.splitlines()
        return {
            name: float(value) for name, value in (line.split() for line in lines if line.startswith("roost_backup"))
        }

    headers = {"Authorization": f"Bearer {stack.api_key}"}
    (earlier := place / "20260105T030000/roost/backup.json").parent.mkdir(parents=True)
    earlier.write_text("{}")
    succeeded(back_up(stack, place))
    succeeded(run_timers_unit(stack, place))
    by_hand, by_timer = ids_in(place)
    succeeded(done := run_timers_unit(stack, place, ROOST_BACKUP_KEEP="1"))
    assert "same disk" in done.stdout
    assert len(ids_in(place)) == 2 and ids_in(place)[0] == by_hand and by_timer not in ids_in(place)
    assert earlier.exists()
    assert CliRunner().invoke(cli.main, ["backups", "verify", str(place)]).exit_code == 0
    good = metrics()
    assert good["roost_backup_age_seconds"] < 300
    assert (good["roost_backup_shares_disk"], good["roost_backup_failed"]) == (1, 0)

    assert "Cannot use" in run_timers_unit(stack, earlier).stderr
    after = metrics()
    assert after["roost_backup_failed"] == 1 and after["roost_backup_age_seconds"] > good["roost_backup_age_seconds"]


@pytest.mark.slow
def test_a_damaged_backup_is_refused_and_the_restore_goes_on_once_it_is_mended(stack, api, place, spare):
    volume = api.post("/volumes", json={"size_gib": 1}).json()
    assert stack.stop() == 0
    succeeded(back_up(stack, place))  # of a stopped Roost
    assert not scratch.mounts_under(stack.data_dir)
    stack.start()
    api.delete(f"/volumes/{volume['id']}")
    assert "not empty" in restore(stack, place).stderr

    repository = Repository(Place(str(place)), "")
    manifest = repository.manifest(repository.read(ids_in(place)[0]), f"volumes/{volume['id']}")
    chunk = place / repository.chunk_key(min(chunks.digests(manifest)))
    whole = chunk.read_bytes()
    chunk.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    assert "fails its checksum" in restore(spare, place).stderr
    assert "did not finish" in spare.roost("up", f"--data-dir={spare.data_dir}", f"--port={free_port()}").stderr

    chunk.write_bytes(whole)
    succeeded(restore(spare, place))
    with spare.start().client() as restored:
        assert restored.get(f"/volumes/{volume['id']}").json()["state"] == "ready"


@pytest.mark.parametrize(
    ("catalogue", "cause"),
    [(None, "no finished backup"), ("{", "damaged"), (json.dumps({"format": 99}), "format 99")],
)
def test_what_is_no_backup_is_refused_before_anything_is_made(place, spare, catalogue, cause):
    if catalogue:
        (place / "roost").mkdir(parents=True)
        (place / "roost/backup.json").write_text(catalogue)
    result = CliRunner().invoke(cli.main, ["restore", f"--data-dir={spare.data_dir}", str(place)])
    assert result.exit_code == 1 and cause in result.output
    assert not spare.data_dir.exists()
