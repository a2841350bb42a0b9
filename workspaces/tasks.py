"""What Celery runs. Each task is safe to run twice, or at the same time as itself."""

import gc
from typing import Any
from uuid import UUID

from celery.signals import worker_init, worker_shutdown

from common.celery import app
from common.sweeps import guarded
from workspaces.agent import idempotency
from workspaces.hosts import drains, loss
from workspaces.lifecycle import create_keys, deletion, timers
from workspaces.snapshots import schedule, undo
from workspaces.worker import backup_transfers, images, lanes, readers, replication, stray_files, upload_files
from workspaces.worker.watch import Watch


@app.task
def advance(workspace_id: str) -> None:
    lanes.queue_workspace(UUID(workspace_id))


@app.task
def advance_volume(volume_id: str) -> None:
    lanes.queue_volume(UUID(volume_id))


@app.task
def start_reader(workspace_id: str, reader_id: str) -> None:
    readers.start(UUID(workspace_id), reader_id)


@app.task
def serve_backup(folder: str, request_id: str) -> None:
    backup_transfers.serve(folder, UUID(request_id))


@app.task
def build_images() -> None:
    images.work()


@app.task
def collect_images() -> None:
    lanes.CLEARING.add(None, images.collect)


@app.task
def advance_snapshot(snapshot_id: str) -> None:
    lanes.queue_snapshot(UUID(snapshot_id))


@app.task
def share_copy(path: str) -> None:
    lanes.HANDOVERS.add(None, replication.share, path)


@app.task
def share_upload(upload_id: str, team_id: str) -> None:
    lanes.HANDOVERS.add(UUID(team_id), upload_files.share, UUID(upload_id))


@app.task
def remove_upload(upload_id: str) -> None:
    lanes.CLEARING.add(None, upload_files.remove, UUID(upload_id))


@app.task
def sweep_store() -> None:
    lanes.CLEARING.add(None, stray_files.sweep)


@app.task
def sweep() -> None:
    for subject in (timers, deletion, schedule, undo, idempotency, create_keys):
        with guarded(subject.__name__):
            subject.sweep()


@app.task
def tend_hosts() -> None:
    for subject in (loss, drains):
        with guarded(subject.__name__):
            subject.sweep()


@worker_init.connect  # not `worker_ready`, which waits for Redis
def watch_this_host(**_: Any) -> None:
    gc.freeze()  # what has been imported lasts, so no collection need walk it
    Watch().start()


@worker_shutdown.connect
def finish_steps(**_: Any) -> None:
    lanes.finish()
