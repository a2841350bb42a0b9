"""Roost's processes, or its host, end at a bad moment."""

import shutil
import signal
import time
import uuid
from contextlib import ExitStack

import pytest
from django.conf import settings

from machines import inventory
from roost.host import databases
from tests.roost.recovery import host, ledger
from tests.support import eventually, run, temporary_workspace

JOB = "sleep 3600 >/dev/null 2>&1 & echo $!"


def shown(api, workspace):
    return api.get(f"/workspaces/{workspace['id']}").json()


def ask(api, workspace, action, **params):
    return api.post(f"/workspaces/{workspace['id']}/{action}", params=params).raise_for_status().json()


def start_job(api, workspace):
    """Returns a check that it still runs."""
    pid = run(api, workspace, JOB)["stdout"].strip()
    return lambda: "3600" in run(api, workspace, f"cat /proc/{pid}/cmdline")["stdout"]


def test_five_workspaces_outlive_the_control_plane_and_are_billed_once(stack, api):
    with ExitStack() as made:
        runtimes = ["container"] * 4 + ["gvisor"]
        workspaces = [made.enter_context(temporary_workspace(api, runtime=name)) for name in runtimes]
        jobs = [start_job(api, workspace) for workspace in workspaces]
        assert len(host.holdings(stack)) == 6  # every kind can be seen
        with host.paused(stack.pid("worker")):  # it dies with a step waiting for it
            assert ask(api, workspaces[0], "suspend", wait=False)["state"] == "suspending"
            host.kill(stack, "redis")
            host.kill(stack, "worker")
        stack.stop(signal.SIGKILL)
        stack.start()
        eventually(lambda: shown(api, workspaces[0])["state"] == "suspended", 60)
        assert all(runs() for runs in jobs)
    billed = ledger.billed_runs(stack)
    assert [len(billed[workspace["id"]]) for workspace in workspaces] == [2, 1, 1, 1, 1]
    host.wait_holdings(stack, {})


def test_a_start_that_is_taken_again_still_mounts_the_volume(stack, api, runtime):
    volume = api.post("/volumes", json={"size_gib": 1}).json()
    try:
        with temporary_workspace(api, runtime=runtime, volumes=[{"volume": volume["id"]}]) as workspace:
            run(api, workspace, "echo kept >/data/file")
            stack.python(f"""
                from workspaces.models import Workspace
                from workspaces.lifecycle.transitions import changing

                with changing(Workspace.objects.get(pk={workspace["id"]!r})) as change:  # as if it had never reported
                    change.workspace.attachments.update(state="attaching")
                    change.move("starting")
            """)
            assert run(api, workspace, "cat /data/file")["stdout"] == "kept\n"
    finally:
        api.delete(f"/volumes/{volume['id']}")


@pytest.mark.slow
def test_a_stop_waits_for_the_relay_so_that_a_microvm_can_flush(stack, api):
    with temporary_workspace(api, runtime="microvm") as workspace:
        run(api, workspace, "echo kept >unsynced")
        with host.paused(stack.process.pid):  # so that nothing restarts it
            host.kill(stack, "relay")
            ask(api, workspace, "stop", wait=False)
            time.sleep(2)
        eventually(lambda: shown(api, workspace)["state"] == "stopped", 120)
        ask(api, workspace, "start")
        assert run(api, workspace, "cat unsynced")["stdout"] == "kept\n"


def test_a_step_that_misses_its_deadline_fails_and_leaves_no_guest(stack, api):
    with temporary_workspace(api) as workspace:
        run(api, workspace, "echo kept >file")
        with host.paused(stack.pid("worker")):
            ask(api, workspace, "stop", wait=False)
            stack.python(f"""
                from django.utils import timezone
                from workspaces import models
                from workspaces.lifecycle import timers
                models.Workspace.objects.filter(pk={workspace["id"]!r}).update(deadline=timezone.now())
                timers.sweep()
            """)
            assert inventory.has_processes(stack.layout, workspace["id"])
        assert shown(api, workspace)["state"] == "failed" and "still stopping" in shown(api, workspace)["reason"]
        eventually(lambda: not inventory.of_guests(stack.layout), 60)
        ask(api, workspace, "start")
        assert run(api, workspace, "cat file")["stdout"] == "kept\n"


def test_a_guest_with_no_row_is_ended_and_its_files_wait_for_the_admin(stack, api):
    guest_id, volume_id = str(uuid.uuid4()), str(uuid.uuid4())
    stack.python(f"""
        import uuid
        from django.conf import settings
        from machines import disks, runtimes
        from machines.runtimes.base import Spec
        from workspaces.models import Image
        from workspaces.worker import stray_files
        from workspaces.worker.lease import leased

        spec = Spec({guest_id!r}, 29999, Image.objects.get(name="base").key)
        with leased(uuid.UUID(spec.id), wait=True):
            runtimes.runtime(settings.LAYOUT, "container").create(spec)
            runtimes.runtime(settings.LAYOUT, "container").start(spec)
        disks.create_volume(settings.LAYOUT.volume({volume_id!r}), 1)
        stray_files.sweep()
    """)
    host.wait_holdings(stack, {"files": sorted([guest_id, volume_id])})

    listed = api.get("/admin/unknown-files").json()["items"]
    assert {item["name"] for item in listed} == {guest_id, volume_id}
    for item in listed:
        api.delete(f"/admin/unknown-files/{item['id']}").raise_for_status()
    host.wait_holdings(stack, {})


def test_a_wrong_database_is_refused_and_the_right_one_finds_every_file(stack, api, db):
    with temporary_workspace(api) as workspace:
        run(api, workspace, "echo kept >file")
        ask(api, workspace, "stop")
        stack.stop()
        folder, wrong = f"--data-dir={stack.data_dir}", {"DATABASE_URL": databases.postgres_url(settings.LAYOUT)}
        for command in (["up", folder, f"--port={stack.port}"], ["backup", folder, str(stack.data_dir / "backup")]):
            refused = stack.roost(*command, env=wrong)
            assert refused.returncode == 1 and "the database is empty" in refused.stderr, refused.stderr
        stack.start()
        ask(api, workspace, "start")
        assert run(api, workspace, "cat file")["stdout"] == "kept\n"


def test_a_missing_disk_is_reported_and_not_replaced_by_a_blank_one(stack, api):
    with temporary_workspace(api) as workspace:
        ask(api, workspace, "stop")
        shutil.rmtree(stack.layout.machine(workspace["id"]))
        assert "disk is missing" in api.post(f"/workspaces/{workspace['id']}/start").json()["message"]


@pytest.mark.parametrize("runtime", ["gvisor", pytest.param("microvm", marks=pytest.mark.slow)])
def test_a_full_host_disk_refuses_new_work_and_a_suspend_leaves_the_guest_running(stack, api, runtime):
    def refused():
        return api.post("/workspaces", json={"disk_gib": 1, "runtime": "container", "name": "taken"}).status_code == 503

    with temporary_workspace(api, runtime=runtime, name="taken") as workspace:
        job_runs = start_job(api, workspace)
        with host.full_disk(stack):
            eventually(refused)
            assert api.post("/volumes", json={}).json()["code"] == "host_disk_full"
            refusal = api.post(f"/workspaces/{workspace['id']}/suspend").json()
            assert refusal["code"] == "suspend_failed" and "no room" in refusal["message"]
            assert shown(api, workspace)["state"] == "running" and job_runs()
        eventually(lambda: not refused())
        assert ask(api, workspace, "suspend")["memory"] == "saved"
        assert job_runs()


@pytest.mark.slow
def test_after_a_power_cut_the_suspended_resume_and_the_running_boot_from_their_disks(stack, api):
    with ExitStack() as made:
        runtimes = ["container", "gvisor", "microvm"]
        running = [made.enter_context(temporary_workspace(api, runtime=name)) for name in runtimes]
        sleeping = [made.enter_context(temporary_workspace(api, runtime=name)) for name in runtimes]
        jobs = [start_job(api, workspace) for workspace in sleeping]
        for workspace in running:
            run(api, workspace, "echo kept >file; sync file .")
        for workspace in sleeping:
            run(api, workspace, "echo kept >file")
            ask(api, workspace, "suspend")

        cut_at = time.time()
        host.cut_power(stack)
        time.sleep(3)
        stack.start()

        for workspace in running:
            eventually(lambda workspace=workspace: shown(api, workspace)["state"] == "running", 120)
            assert "booted from its disks" in shown(api, workspace)["memory_lost"]
        assert [shown(api, workspace)["state"] for workspace in sleeping] == ["suspended"] * 3
        assert [runs() for runs in jobs] == [False, True, True]  # a container's memory never leaves the host's
        assert [run(api, workspace, "cat file")["stdout"] for workspace in running + sleeping] == ["kept\n"] * 6
        billed = ledger.billed_runs(stack)
        assert all(billed[workspace["id"]][0][1] <= cut_at + 1 for workspace in running)


@pytest.mark.slow
def test_the_worker_is_back_soon_after_a_long_outage_of_the_database(stack, api):
    with temporary_workspace(api) as workspace:
        job_runs = start_job(api, workspace)
        with host.paused(stack.process.pid):  # so that nothing restarts it
            host.kill(stack, "postgres")
            time.sleep(35)  # a pause that doubled would now be half a minute long
            log = stack.layout.logs / "worker.log"
            assert log.read_text().count("error connecting") > 15
        host.wait_ready(stack)
        assert ask(api, workspace, "suspend")["state"] == "suspended" and job_runs()
