from contextlib import contextmanager

import httpx
import pytest
from daytona import (
    AsyncDaytona,
    CreateSandboxFromImageParams,
    CreateSnapshotParams,
    Image,
    ListSandboxesQuery,
    Resources,
    SessionExecuteRequest,
    VolumeMount,
)
from daytona.common import errors

from tests.support import eventually


def look(team, sandbox):
    return team.api.get(f"/workspaces/{sandbox.name}").json()


def test_a_sandbox_is_paused_stopped_resized_and_deleted(daytona, create):
    sandbox = create(name="cycle")
    assert (sandbox.state, sandbox.cpu, sandbox.memory, sandbox.auto_stop_interval) == ("started", 1, 1, 15)
    with pytest.raises(errors.DaytonaConflictError, match="already has"):
        create(name="cycle")
    pid = sandbox.process.exec("echo kept > file; sleep 600 & echo $!").result
    sandbox.pause()
    assert sandbox.state == "paused"
    sandbox.start()
    assert sandbox.process.exec(f"kill -0 {pid}").exit_code == 0
    sandbox.stop()
    with pytest.raises(errors.DaytonaConflictError, match="Start it first"):
        sandbox.process.exec("true")
    sandbox.resize(Resources(cpu=2, memory=2))
    sandbox.start()
    assert (sandbox.cpu, sandbox.memory, sandbox.fs.download_file("file")) == (2, 2, b"kept\n")
    sandbox.delete(wait=True)
    with pytest.raises(errors.DaytonaNotFoundError):
        daytona.get("cycle")


def test_the_list_is_filtered_sorted_and_paged(daytona, create):
    b, a = (create(name=f"listed-{name}", labels={"kind": "listed"}) for name in "ba")

    def names(**query):
        return [each.name for each in daytona.list(ListSandboxesQuery(**{"name": "listed", "limit": 1} | query))]

    b.stop()
    assert names() == names(sort="name", order="asc") == names(labels={"kind": "listed"}) == [a.name, b.name]
    assert names(sort="name", order="desc") == [b.name, a.name]
    assert names(states=["stopped"]) == names(id=b.id[:13]) == [b.name]
    assert names(min_memory_gib=2) == names(is_public=True) == names(labels={"kind": "other"}) == []
    assert a.set_labels({"test": a.labels["test"]}) == daytona.get(a.id).labels


def test_timers_and_network_settings_become_roosts_own(team, create):
    sandbox = create(auto_pause_interval=2, ttl_minutes=60, network_block_all=True)
    sandbox.set_autostop_interval(0)
    sandbox.set_auto_archive_interval(30)
    row = look(team, sandbox)
    assert (row["idle_timeout_s"], row["on_expiry"], row["network"]["mode"]) == (120, "delete", "none")
    sandbox.refresh_data()
    assert (sandbox.auto_pause_interval, sandbox.auto_stop_interval, sandbox.auto_archive_interval) == (2, 0, 30)
    sandbox.set_ttl(0)
    sandbox.update_network_settings(domain_allow_list="example.com, *.example.org")
    sandbox.update_network_settings(network_allow_list="8.8.8.0/24")
    row = look(team, sandbox)
    assert (row["expires_at"], row["network"]["mode"]) == (None, "allowlist")
    assert (sandbox.network_allow_list, sandbox.domain_allow_list) == ("8.8.8.0/24", "example.com,*.example.org")
    sandbox.update_network_settings(network_block_all=False)
    assert look(team, sandbox)["network"]["mode"] == "public"


def test_an_ephemeral_sandbox_goes_when_it_stops(create):
    sandbox = create(ephemeral=True)
    sandbox.stop()
    assert sandbox.state == "destroyed"


@pytest.mark.slow
def test_idleness_stops_pauses_or_deletes(team, create):
    outcomes = [({}, "stopped"), ({"auto_pause_interval": 1}, "suspended"), ({"ephemeral": True}, None)]
    sandboxes = [create(**params) for params, _ in outcomes]
    for sandbox in sandboxes:
        team.api.patch(f"/workspaces/{sandbox.id}", json={"idle_timeout_s": 1}).raise_for_status()
    eventually(lambda: [look(team, each).get("state") for each in sandboxes] == [state for _, state in outcomes], 120)


@pytest.mark.slow
def test_a_volume_outlives_its_sandbox_and_has_one_writer(daytona, create):
    volume = daytona.volume.get("results", create=True)
    mounts = [VolumeMount(volume_id=volume.id, mount_path="/data")]
    first = create(volumes=mounts)
    first.fs.upload_file(b"kept", "/data/file")
    with pytest.raises(errors.DaytonaConflictError, match="Detach it first"):
        create(volumes=mounts)
    first.delete()
    second = create(volumes=mounts)
    assert second.fs.download_file("/data/file") == b"kept"
    second.delete()
    daytona.volume.delete(volume)
    assert daytona.volume.list() == []


def test_a_fork_and_a_snapshot_have_the_files_of_their_moment(daytona, create):
    parent = create()
    parent.fs.upload_file(b"before", "file")
    child = parent.fork("child")
    parent.create_snapshot("moment")
    parent.fs.upload_file(b"after", "file")
    assert child.fs.download_file("file") == create(snapshot="moment").fs.download_file("file") == b"before"
    assert [each.name for each in daytona.snapshot.list(source_sandbox_id=parent.id).items] == ["moment"]
    daytona.snapshot.delete("moment")
    with pytest.raises(errors.DaytonaNotFoundError):
        create(snapshot="moment")


@pytest.mark.slow
def test_a_declared_image_is_built_once_with_its_log(create):
    image, log = Image.base("base").run_commands("echo made-$((6 * 7)) | tee /tmp/made").env({"FROM_IMAGE": "yes"}), []
    built = create(CreateSandboxFromImageParams, image=image, logs=log.append, resources=Resources(memory=2))
    assert (built.process.exec("echo $FROM_IMAGE").result, built.memory) == ("yes\n", 2)
    assert "made-42" in "".join(log)
    assert httpx.get(built.download_url("/etc/passwd")).status_code == 200
    log.clear()
    assert create(CreateSandboxFromImageParams, image=image, logs=log.append).snapshot == built.snapshot
    assert log == []


@pytest.mark.slow
def test_a_named_snapshot_is_built_and_fixes_the_size(daytona, create):
    params = CreateSnapshotParams(
        name="team/tools:1", image=Image.base("base").env({"A": "1"}), resources=Resources(cpu=2)
    )
    assert daytona.snapshot.create(params, on_logs=print).state == "active"
    assert create(snapshot="team/tools:1").cpu == 2
    daytona.snapshot.delete("team/tools:1")
    broken = Image.base("base").run_commands("exit 3")
    with pytest.raises(errors.DaytonaError, match="exit 3"):
        daytona.snapshot.create(CreateSnapshotParams(name="broken", image=broken))
    with pytest.raises(errors.DaytonaError, match="exit 3"):
        create(CreateSandboxFromImageParams, image=broken)


def test_previews_by_token_by_signed_name_and_in_public(stack, sandbox):
    def get(url, **headers):
        return httpx.get(f"{stack.url}/page", headers={"Host": httpx.URL(url).netloc.decode(), **headers})

    sandbox.fs.upload_file(b"served", "site/page")
    sandbox.process.create_session("server")
    serve = SessionExecuteRequest(command="python3 -m http.server -d site 8123", run_async=True)
    sandbox.process.execute_session_command("server", serve)
    link = sandbox.get_preview_link(8123)
    eventually(lambda: get(link.url, **{"x-daytona-preview-token": link.token}).text == "served")
    assert get(link.url).status_code == 401

    signed = sandbox.create_signed_preview_url(8123, 600)
    assert get(signed.url).text == "served"
    assert get(signed.url.replace(signed.token[-8:], "0" * 8)).status_code == 404
    sandbox.expire_signed_preview_url(8123, signed.token)
    assert get(signed.url).status_code == 404

    sandbox.set_public(True)
    public = sandbox.get_preview_link(8123).url
    assert get(public).text == "served"
    sandbox.set_public(False)
    assert get(public).status_code == 404
    sandbox.process.delete_session("server")


@contextmanager
def limited(api, team, **limits):
    api.patch(f"/admin/teams/{team.team_id}/limits", json=limits).raise_for_status()
    yield
    api.patch(f"/admin/teams/{team.team_id}/limits", json={"inherit": list(limits)}).raise_for_status()


def test_quota_keys_and_teams_hold(stack, api, team, create, sandbox, with_key):
    with limited(api, team, running_workspaces=1), pytest.raises(errors.DaytonaConflictError, match="is 1, with 1"):
        create()
    with pytest.raises(errors.DaytonaAuthenticationError):
        with_key("unknown").get(sandbox.id)
    with pytest.raises(errors.DaytonaNotFoundError):
        with_key(stack.api_key).get(sandbox.id)
    reader = team.api.post("/keys", json={"name": "reader", "scopes": ["read"]}).json()["token"]
    seen = with_key(reader).get(sandbox.id)
    for attempt in (lambda: seen.process.exec("true"), seen.stop, lambda: seen.download_url("file")):
        with pytest.raises(errors.DaytonaForbiddenError):
            attempt()
    with pytest.raises(errors.DaytonaError, match="lacks the scope"):
        seen.process.create_pty_session("denied")


def test_what_is_not_supported_says_so(create, sandbox):
    for attempt in (
        sandbox.create_lsp_server("python", ".").start,
        sandbox.computer_use.start,
        lambda: create(volumes=[VolumeMount(volume_id="any", mount_path="/data", subpath="part")]),
        lambda: create(secrets={"TOKEN": "name"}),
    ):
        with pytest.raises(errors.DaytonaError, match="Roost does not support"):
            attempt()
    with pytest.raises(errors.DaytonaBadRequestError, match="cpu"):
        sandbox.resize(Resources(cpu=100_000))


async def test_the_async_client(team, sandbox):
    async with AsyncDaytona() as daytona:
        same = await daytona.get(sandbox.id)
        await same.fs.upload_file(b"async", "async.txt")
        assert await same.fs.download_file("async.txt") == b"async"
        pieces = []
        pty = await same.process.create_pty_session("async", on_data=pieces.append)
        await pty.send_input("cat async.txt | tr a-z A-Z; exit 3\n")
        assert (await pty.wait()).exit_code == 3
        assert b"ASYNC" in b"".join(pieces)
