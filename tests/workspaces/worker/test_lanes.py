"""Which work waits for which. The steps here only say that they have begun, and archives never end."""

import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from django.db import connection
from django.utils import timezone

from common.errors import RateLimited
from roost.host.programs import CODE
from roost.host.services import WORKER_THREADS
from tests.support import eventually
from workspaces import tasks
from workspaces.lifecycle import requests
from workspaces.lifecycle.states import Memory, State
from workspaces.models import Workspace
from workspaces.snapshots import taking
from workspaces.snapshots.schemas import SnapshotIn
from workspaces.worker import archive_steps, steps

SIZE = {"cpu": 1, "memory_mib": 128, "disk_gib": 1, "runtime": "container"}


@pytest.fixture
def make(here):
    def make(caller, state, wanted, **fields):
        owner = {"team": caller.team, "host": here, "started_at": timezone.now()}
        return Workspace.objects.create(name=uuid4().hex, state=state, wanted=wanted, **owner, **SIZE, **fields)

    return make


@pytest.fixture
def worker(here, monkeypatch):
    """Yields a function that sends a workspace to as many threads as Celery has. `begun` lists the steps taken."""

    def step(workspace):
        send.begun.append(workspace.id)
        if workspace.state == State.ARCHIVING:
            over.wait()
        goes_on = (workspace.state, workspace.wanted) == (State.SUSPENDING, State.ARCHIVED)
        Workspace.objects.filter(pk=workspace.pk).update(state=State.ARCHIVING if goes_on else State.STOPPED)
        connection.close()
        return True

    def task(workspace):
        tasks.advance(str(workspace.id))
        connection.close()

    def send(*workspaces):
        for workspace in workspaces:
            celery.submit(task, workspace)

    monkeypatch.setattr(steps, "_take_step", step)
    send.begun, over = [], threading.Event()
    with ThreadPoolExecutor(WORKER_THREADS) as celery:
        yield send
        over.set()
    eventually(lambda: not Workspace.objects.exclude(state=State.STOPPED).exists())


def test_no_wake_end_or_other_teams_archive_waits_for_a_teams_archives(make, worker, noisy, quiet):
    archives = [make(noisy, State.SUSPENDING, State.ARCHIVED) for _ in range(20)]
    worker(*archives, *archives)
    urgent = [make(team, State.RESUMING, State.RUNNING) for team in (quiet, noisy)]
    urgent += [make(noisy, State.SUSPENDING, State.SUSPENDED), make(noisy, State.DELETING, State.DELETED)]
    urgent += [make(quiet, State.ARCHIVING, State.ARCHIVED), make(noisy, State.UNARCHIVING, State.RUNNING)]
    worker(*urgent)
    eventually(lambda: {each.id for each in urgent} <= set(worker.begun), 10)
    eventually(lambda: len(worker.begun) == len(urgent) + len(archives) + 2, 10)  # all suspends, two archives


def test_a_workspace_that_is_woken_while_it_waits_for_the_archive_turns_back(make, noisy):
    workspace = make(noisy, State.ARCHIVING, State.RUNNING, memory=Memory.RESIDENT)
    archive_steps.archive(workspace)
    assert [event.state for event in workspace.events.order_by("id")] == [State.SUSPENDED, State.RESUMING]


def test_a_team_has_a_limit_on_heavy_work_in_progress(make, noisy, quiet, settings):
    settings.ROOST_TEAM_JOBS = 2
    first, second, third = (make(noisy, State.STOPPED, State.STOPPED) for _ in range(3))
    requests.request(noisy, first, "archive")
    taking.take(noisy, second, SnapshotIn())
    for ask in (lambda: requests.request(noisy, third, "archive"), lambda: taking.take(noisy, third, SnapshotIn())):
        with pytest.raises(RateLimited) as refused:
            ask()
        assert (refused.value.code, refused.value.details) == ("too_many_jobs", {"retry_after_s": 10})
    assert requests.request(noisy, first, "archive").state == State.ARCHIVING  # asking again is no more work
    assert requests.request(quiet, make(quiet, State.STOPPED, State.STOPPED), "archive").state == State.ARCHIVING


STOPPED_WORKER = """
import os, signal, time, django
from concurrent.futures import ThreadPoolExecutor
from celery import signals
django.setup()
from roost.celery import app
from workspaces import tasks
from workspaces.worker import lanes

def step(number):
    time.sleep(4)
    with ThreadPoolExecutor(1) as thread:  # as entering a namespace does
        thread.submit(os.write, 1, b"done %d;" % number).result()

@signals.worker_ready.connect
def begin(**_):
    for number in range(3):
        lanes.ARCHIVES.add("team", step, number)
    os.kill(os.getpid(), signal.SIGTERM)

signals.worker_init.disconnect(tasks.watch_this_host)
app.worker_main(["--quiet", "worker", "--pool=threads", "--without-mingle", "--without-gossip"])
"""


@pytest.mark.slow
def test_a_worker_that_is_stopped_finishes_the_steps_that_run_and_begins_no_other(tmp_path):
    env = {"DJANGO_SETTINGS_MODULE": "roost.settings", "ROOST_DATA_DIR": str(tmp_path), "ROOST_SECRET_KEY": "k" * 64}
    env |= {"PYTHONPATH": str(CODE), "REDIS_URL": "memory://", "C_FORCE_ROOT": "1", "CELERY_SKIP_CHECKS": "1"}
    done = subprocess.run([sys.executable, "-c", STOPPED_WORKER], env=env, capture_output=True, text=True, timeout=120)
    assert sorted(re.findall(r"done (\d);", done.stdout)) == ["0", "1"], done.stderr
