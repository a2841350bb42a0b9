"""Carrying out this host's image builds, a few at a time, and freeing what they no longer need."""

import json
import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import OperationalError, connection, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from billing import metering, quota
from common import notices
from common.errors import RoostError
from common.sweeps import guarded
from machines import artifacts, store
from machines.errors import MachineError, PlatformFault
from machines.images import collection, importing
from machines.images.build_guest import BuildGuest
from machines.images.builder import Builder
from machines.images.dockerfile import Instruction
from machines.images.errors import ImageError
from machines.images.job import Job
from machines.images.records import Config, Record
from machines.images.references import Reference
from networking import policies, sealing
from workspaces.hosts import slots
from workspaces.images import builds, catalog
from workspaces.models import Image, ImageBuild, ImageKey, Workspace
from workspaces.models.workspaces import PRESENT
from workspaces.worker import replication, upload_files
from workspaces.worker.lease import leased

log = logging.getLogger(__name__)

AT_ONCE, AT_ONCE_FOR_A_TEAM = 4, 3
MIN_ATTEMPTS = 3
"""An interrupted build is tried this often, and after that for as long as its `timeout_s` since it was asked for."""
UNFINISHED_KEPT = timedelta(hours=1)
"""How long the steps of a failed build stay cached, for whoever is mending it."""
HISTORY_KEPT = timedelta(days=30)
_REPORT_EVERY_S = 0.3
_LONGEST_PAUSE_S = 10

State = ImageBuild.State


def pending() -> QuerySet[ImageBuild]:
    return ImageBuild.objects.filter(host__name=settings.ROOST_HOST_NAME, state__in=ImageBuild.PENDING)


def work() -> None:
    """Start a thread for a free lane. Celery's own must stay free for workspaces, and it waits for them to exit."""
    threading.Thread(target=_drain, name="images", daemon=True).start()


def collect() -> None:
    for job_id in collection.job_ids(settings.LAYOUT):
        with guarded(job_id), leased(UUID(job_id)) as abandoned:
            if abandoned:
                _discard(job_id)
    collection.collect(settings.LAYOUT, _needed)


def unknown_keys() -> set[str]:
    """The stored images that the database has never heard of. An uploaded one cannot be fetched again, so they stay."""
    keys = collection.unpinned(settings.LAYOUT)  # first: a job records its keys before it gives up its pins
    keys -= set(ImageKey.objects.filter(key__in=keys).values_list("key", flat=True))
    return keys - set(Image.objects.filter(key__in=keys).values_list("key", flat=True))


def release_unknown(key: str) -> None:
    """Let an unknown image go the way of any other that nothing needs."""
    _remember({key})
    collect()


def abandon_all(reason: str) -> None:
    """Cancel this host's builds, and return once none has a guest left."""
    for build in pending():
        with builds.locked(build):
            builds.end(build, State.CANCELLED, "cancelled", reason)
    for job_id in collection.job_ids(settings.LAYOUT):
        with leased(UUID(job_id), wait=True):
            _discard(job_id)


def tidy() -> float:
    """Delete old uploads, build records and unused images. Returns the seconds until its next turn."""
    upload_files.tidy()
    ImageBuild.objects.filter(ended_at__lt=timezone.now() - HISTORY_KEPT).delete()
    collect()
    return 300


def resume() -> float:
    """Take up builds whose wake-up was lost, or whose worker died. Returns the seconds until its next turn."""
    if pending().exists():
        work()
    return 2


def _discard(job_id: str) -> None:
    _remember(collection.pinned_by(settings.LAYOUT, job_id))
    collection.discard_job(settings.LAYOUT, job_id)


def _remember(keys: set[str]) -> None:
    ImageKey.objects.bulk_create([ImageKey(key) for key in sorted(keys)], ignore_conflicts=True)


def _needed() -> tuple[set[str], set[str]]:
    whole = set(Image.objects.values_list("key", flat=True))
    recent = ImageBuild.objects.filter(Q(ended_at=None) | Q(ended_at__gt=timezone.now() - UNFINISHED_KEPT))
    for rows in (Image.objects, recent) if store.has_room(settings.LAYOUT, store.RESERVE_BYTES) else (Image.objects,):
        whole.update(*rows.exclude(needs=[]).values_list("needs", flat=True))
    in_use = Workspace.objects.filter(PRESENT).values_list("image_key", flat=True).distinct()
    return whole, {*in_use, *unknown_keys()}


def _drain() -> None:
    try:
        for lane in range(1, AT_ONCE + 1):
            with leased(UUID(int=lane)) as had:
                if had:
                    while _take_next(slots.SLOTS + lane):
                        pass
                    return
    except Exception:  # the watch starts another
        log.exception("Could not go on with image builds")
    finally:
        connection.close()


def _take_next(slot: int) -> bool:
    """Carry out the oldest build of the team that has the fewest running, and return whether there was one.

    That way one team's long list does not hold up other teams.
    """
    rows = list(pending().order_by("created_at").values_list("pk", "team_id", "state"))
    running = Counter(team for _, team, state in rows if state == State.RUNNING)
    for build_id, team, state in sorted(rows, key=lambda row: running[row[1]]):
        if state == State.QUEUED and running[team] >= AT_ONCE_FOR_A_TEAM:
            continue
        with leased(build_id) as had:
            if had and (build := pending().filter(pk=build_id).first()):
                _carry_out(build, slot)
                break
    else:
        return False
    collect()
    return True


def _carry_out(build: ImageBuild, slot: int) -> None:
    job, order = _job_of(build), build.order
    try:
        _discard(job.id)
        _begin(build)
        with _reporting(build, job):
            made = _make(build, order, job, slot)
        _succeed(build, job, made)
    except OperationalError:
        raise
    except PlatformFault as fault:  # it stays pending, and the steps that it has finished are cached
        log.warning("The image build %s will be tried again: %s", build.id, fault)
        with builds.locked(build):
            _append(build, f"==> Interrupted, and trying again. {fault}\n")
        time.sleep(min(build.attempts, _LONGEST_PAUSE_S))
    except (ImageError, RoostError) as error:
        _fail(build, job, error.code, str(error))
    except Exception as error:
        known = isinstance(error, MachineError)
        log.error("The image build %s failed: %s", build.id, error, exc_info=not known)
        reason = str(error) if known else "Roost itself failed. The operator's log has the cause."
        _fail(build, job, builds.PLATFORM_FAULT, reason)
    finally:
        _discard(job.id)


def _job_of(build: ImageBuild) -> Job:
    return Job(
        settings.LAYOUT,
        str(build.id),
        build.team_id.hex,
        policies.for_job(build.team_id, build.order["network"]),
        settings.MAX_IMAGE_GIB,
        build.order["timeout_s"],
        json.loads(sealing.unseal(build.credentials, str(build.id)) or "{}"),
        build.order["insecure"],
    )


def _begin(build: ImageBuild) -> None:
    with builds.locked(build):
        if not build.pending:
            raise ImageError("cancelled", "")
        metering.set_usage(build.subject, at=build.seen_at)  # an attempt that was cut off ran until then
        build.state, build.attempts, build.seen_at = State.RUNNING, build.attempts + 1, timezone.now()
    if build.attempts > MIN_ATTEMPTS and (timezone.now() - build.created_at).total_seconds() > build.order["timeout_s"]:
        raise MachineError(f"The build was interrupted {build.attempts - 1} times, and its time is over.")
    if sandbox := build.order.get("sandbox"):
        with builds.locked(build):
            if build.pending:
                sizes = {"vcpu": sandbox["cpu"], "memory_mib": sandbox["memory_mib"]}
                quota.reserve(build.subject, builds.claim(build, runtime=sandbox["runtime"], **sizes))
                metering.set_usage(build.subject, **sizes)


def _make(build: ImageBuild, order: dict[str, Any], job: Job, slot: int) -> Record:
    if order["reference"]:
        return importing.pull(job, Reference.parse(order["reference"]))
    with ExitStack() as undo:

        def fetched(upload_id: str) -> Path:
            file = undo.enter_context(job.file(f"{upload_id}.tar"))
            upload_files.fetch(UUID(upload_id), file, job.check)
            return file

        if order["archive"]:
            return importing.from_file(job, f"uploaded-{build.id.hex}", "archive", fetched(order["archive"]))
        sandbox = BuildGuest(job, slot, **order["sandbox"])
        undo.callback(sandbox.close)
        context = [fetched(each) for each in order["context"]]
        builder = Builder(sandbox, partial(_own_image, build), context, order["args"], order["no_cache"])
        return builder.build([Instruction(**each) for each in order["instructions"]], order["target"])


def _own_image(build: ImageBuild, name: str) -> Record | None:
    names = {name.lower(), name.lower().removesuffix(":latest")}
    image = Image.objects.filter(Q(team=build.team_id) | Q(team=None), name__in=names).order_by("team", "-name").first()
    if image is None:
        return None
    replication.fetch(f"images/{image.key}")
    return Record(key=image.key, config=Config(**image.config))


def _succeed(build: ImageBuild, job: Job, made: Record) -> None:
    size_bytes = artifacts.images.install(job.layout, made.key).stat().st_size
    with builds.locked(build):
        if build.pending:
            _append(build, f"==> {build.name} is ready\n")
            builds.end(build, State.READY)
            build.needs = []  # the image has them now
            facts = {"key": made.key, "config": made.config.model_dump(), "digest": made.digest}
            catalog.publish(build, size_bytes=size_bytes, needs=sorted(job.pinned), **facts)
            replication.record(f"images/{made.key}")


def _fail(build: ImageBuild, job: Job, code: str, reason: str) -> None:
    reason = _storable(reason)
    with builds.locked(build):
        build.needs = sorted(job.pinned) if build.source in ("dockerfile", "steps") else []
        if build.pending:
            _append(build, f"==> {reason.partition(' Its last output:')[0]}\n")
            builds.end(build, State.FAILED, code, reason)


@contextmanager
def _reporting(build: ImageBuild, job: Job) -> Iterator[None]:
    """Run a thread beside the job, which stores its progress and its log and tells it of a cancellation."""

    def report() -> None:
        with suppress(OperationalError), transaction.atomic():
            row = ImageBuild.objects.select_for_update(no_key=True).defer("order", "credentials").get(pk=build.pk)
            if not row.pending:
                job.cancelled.set()
                return
            if text := "".join(job.output.get() for _ in range(job.output.qsize())):
                _append(row, text)
                notices.publish(build.topic)
            row.progress, row.seen_at = _storable(job.progress)[:200], timezone.now()
            row.needs = sorted({*row.needs, *job.pinned})  # the pins go with the job's folder after a crash
            row.save(update_fields=["progress", "seen_at", "log_characters", "needs"])

    def keep_reporting() -> None:
        while not over.wait(_REPORT_EVERY_S):
            report()
            connection.close()

    over, thread = threading.Event(), threading.Thread(target=keep_reporting, name="image-log", daemon=True)
    thread.start()
    connection.close()  # back to the pool, for what may be an hour
    try:
        yield
    finally:
        over.set()
        thread.join()
        report()


def _append(build: ImageBuild, text: str) -> None:
    text = _storable(text)
    build.log_characters += len(text)
    build.output.create(end=build.log_characters, text=text)


def _storable(text: str) -> str:
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()
