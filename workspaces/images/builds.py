"""Asking for an image to be made, and following that. A pull and an import count as builds too."""

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any
from uuid import UUID

import pydantic
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts import audit
from accounts.callers import Caller
from billing import metering, quota
from common import notices
from common.celery import wake
from common.db import db
from common.errors import Conflict, Invalid, NotFound, RateLimited, RoostError, Unavailable
from common.lookup import found
from machines.images import dockerfile
from machines.images.errors import ImageError
from networking import policies, sealing
from workspaces.hosts import capacity, offers
from workspaces.images import catalog, steps, uploads
from workspaces.images.schemas import ImageIn, LogPage
from workspaces.lifecycle import waiting
from workspaces.models import Image, ImageBuild, Upload

WORK = "workspaces.tasks.build_images"
MAX_PENDING = 2000
PLATFORM_FAULT = "platform_failed"
_LOG_PIECES = 200
_POLL_EVERY_S = 2
_STORED_FIELDS = {"reference", "archive", "context", "args", "target", "no_cache", "insecure", "timeout_s"}


def visible(caller: Caller) -> QuerySet[ImageBuild]:
    caller.require("read")
    return ImageBuild.objects.filter(team=caller.team).select_related("host").defer("order", "credentials")


def get(caller: Caller, build_id: UUID) -> ImageBuild:
    return found(visible(caller), "build", pk=build_id)


@transaction.atomic
def start(caller: Caller, wanted: ImageIn, *, uses_up: bool = False, sizes: dict[str, int] | None = None) -> ImageBuild:
    """Queue a build and return it. With `uses_up`, the uploads that it names are deleted when it ends."""
    caller.require("write")
    if wanted.shared:
        caller.require("admin")
    instructions = _instructions(wanted)
    quota.lock(caller.team.id)
    offer = offers.choose(caller, wanted.runtime) if instructions else offers.offers(caller)[0]
    capacity.require_disk_room(offer.host)
    build = ImageBuild(team=caller.team, user=caller.user, host=offer.host, name=wanted.name, shared=wanted.shared)
    build.key_id, build.labels = caller.key.id if caller.key else None, wanted.labels
    build.sizes = sizes or {}
    build.source = wanted.reference or ("archive" if wanted.archive else "dockerfile" if wanted.dockerfile else "steps")
    _require_free(build)
    build.order = wanted.model_dump(mode="json", include=_STORED_FIELDS)
    build.order["network"] = policies.clean(caller, wanted.network, None)
    if instructions:
        capacity.require_fits(offer.host, wanted.cpu, wanted.memory_mib)
        build.order["sandbox"] = {"runtime": offer.runtime, "cpu": wanted.cpu, "memory_mib": wanted.memory_mib}
        build.order["instructions"] = [asdict(each) for each in instructions]
    logins = {each.registry: f"{each.username}:{each.password.get_secret_value()}" for each in wanted.credentials}
    build.credentials = sealing.seal(json.dumps(logins), str(build.id))
    quota.reserve(build.subject, claim(build))
    build.order |= _uploads(caller, wanted, uses_up)  # last, since a refusal would not undo a file that it writes
    build.save()
    audit.record(caller, "image.build", build.name, id=build.id, source=build.source, shared=build.shared)
    wake(WORK, host=build.host.name)
    return build


def start_many(caller: Caller, bodies: list[dict[str, Any]]) -> list[ImageBuild | RoostError]:
    """Queue several builds, and return each one's build or error. One refusal holds up no other."""

    def attempt(body: dict[str, Any]) -> ImageBuild | RoostError:
        try:
            return start(caller, ImageIn(**body))
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"])) or "body"
            return Invalid(f"{where}: {problem['msg'].removeprefix('Value error, ')}")
        except RoostError as error:
            return error

    caller.require("write")
    return [attempt(body) for body in bodies]


def cancel(caller: Caller, build: ImageBuild) -> ImageBuild:
    """Cancel a build. One that has ended stays as it is."""
    caller.require("write")
    if build.team_id != caller.team.id:
        raise NotFound("Your team has no such build.")
    with locked(build):
        if build.pending:
            end(build, ImageBuild.State.CANCELLED, "cancelled", f"{caller.user.email} cancelled the build.")
            audit.record(caller, "image.cancel", build.name, id=build.id)
    return build


async def ended(build: ImageBuild) -> ImageBuild:
    return await waiting.until(build, lambda row: not row.pending, float("inf"))  # each has its own deadline


async def wait_for_image(build: ImageBuild) -> Image:
    """Wait for the image, or raise why there is none."""
    build = await ended(build)
    if error := failure(build):
        raise error
    return await db(found, catalog.named_by(build), "image")


def failure(build: ImageBuild) -> RoostError | None:
    if not build.error_code:
        return None
    kinds = {PLATFORM_FAULT: Unavailable, "cancelled": Conflict, "quota_exceeded": Conflict}
    return kinds.get(build.error_code, Invalid)(build.reason, code=build.error_code, build=str(build.id))


def log(build: ImageBuild, offset: int = 0) -> LogPage:
    """Read the next part of a build's log. `offset` counts characters."""
    state, size = ImageBuild.objects.values_list("state", "log_characters").get(pk=build.pk)
    pieces = list(build.output.filter(end__gt=offset).order_by("end")[:_LOG_PIECES])
    next_offset = pieces[-1].end if pieces else offset
    text = "".join(piece.text for piece in pieces)[offset - next_offset :]
    return LogPage(text=text, next_offset=next_offset, ended=state not in ImageBuild.PENDING and next_offset >= size)


async def follow(build: ImageBuild, offset: int = 0) -> AsyncGenerator[LogPage, None]:
    """Yield the log as it is written, until the build ends."""
    async with notices.subscribe(build.topic) as subscription:
        page = await db(log, build, offset)
        yield page
        while not page.ended:
            if not page.text:
                await subscription.wait(_POLL_EVERY_S)
            page = await db(log, build, page.next_offset)
            if page.text or page.ended:
                yield page


@contextmanager
def locked(build: ImageBuild) -> Iterator[None]:
    """Bring `build` up to date under its team's lock, and save it at the end."""
    with transaction.atomic():
        quota.lock(build.team_id)
        build.refresh_from_db(from_queryset=ImageBuild.objects.select_for_update(no_key=True))
        yield
        build.save()
        notices.publish(build.topic)


def claim(build: ImageBuild, **sizes: Any) -> quota.Claim:
    """Return the quota that a build holds.

    A new name takes its place in the quota now, so that a team at its limit is refused before any work.
    """
    return quota.Claim(images=int(not build.shared and not catalog.named_by(build).exists()), **sizes)


def end(build: ImageBuild, state: str, error_code: str = "", reason: str = "") -> None:
    """Record a build's outcome, and free its quota and uploads. Call this inside `locked`."""
    quota.release(build.id)
    metering.set_usage(build.subject)
    for upload in Upload.objects.filter(pk__in=build.order.get("used_up", ())):
        uploads.delete(upload)
    build.state, build.error_code, build.reason, build.ended_at = state, error_code, reason, timezone.now()
    build.order, build.credentials, build.progress = {}, b"", ""


def _instructions(wanted: ImageIn) -> list[dockerfile.Instruction]:
    if wanted.steps is not None:
        return steps.instructions(wanted.base, wanted.steps)
    try:
        return [] if wanted.dockerfile is None else dockerfile.parse(wanted.dockerfile)
    except ImageError as error:
        raise Invalid(f"dockerfile: {error}", code=error.code) from None


def _uploads(caller: Caller, wanted: ImageIn, uses_up: bool) -> dict[str, list[str]]:
    archives = [wanted.archive] if wanted.archive else []
    uploads.require(caller, "archive", archives)
    uploads.require(caller, "context", wanted.context)
    own = [uploads.of_files(caller, wanted.files).id] if wanted.files else []
    used_up = [*archives, *wanted.context, *own] if uses_up else own
    return {"context": [str(each) for each in (*wanted.context, *own)], "used_up": [str(each) for each in used_up]}


def _require_free(build: ImageBuild) -> None:
    pending = ImageBuild.objects.filter(team=build.team, state__in=ImageBuild.PENDING)
    if other := pending.filter(name=build.name, shared=build.shared).only("pk").first():
        message = f"name: the image {build.name} is being made. Wait for that build, or cancel it."
        raise Conflict(message, code="build_in_progress", build=str(other.pk))
    if pending.count() >= MAX_PENDING:
        message = f"Your team has {MAX_PENDING} builds waiting. Try again later."
        raise RateLimited(message, code="too_many_builds", retry_after_s=60)
    if build.shared and catalog.named_by(build).filter(host=None).exists():
        raise Conflict(f"name: {build.name} is built in. Choose another.", code="built_in")
