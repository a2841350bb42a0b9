"""Images that are ready."""

from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts import audit
from accounts.callers import Caller
from billing import metering, quota
from billing.subjects import Subject
from common.celery import wake
from common.errors import Forbidden, NotFound
from machines.disks import GIB
from workspaces import access
from workspaces.images.schemas import ImageOut
from workspaces.models import Image, ImageBuild

COLLECT = "workspaces.tasks.collect_images"


def visible(caller: Caller) -> QuerySet[Image]:
    caller.require("read")
    return access.images(caller)


def get(caller: Caller, name: str) -> Image:
    """Find an image by name or id. A team's own image hides a shared one of the same name."""
    for image in visible(caller).filter(name=name.strip().lower()).order_by("team")[:1]:
        return image
    return access.named(visible(caller), "image", name)


def shown(image: Image) -> ImageOut:
    return ImageOut.of(image, **image.config)


@transaction.atomic
def delete(caller: Caller, image: Image) -> None:
    """Delete an image. Workspaces that were made from it are not touched."""
    caller.require("admin" if image.shared else "write")
    if image.team_id not in (None, caller.team.id):
        raise NotFound("Your team has no such image.")
    if image.host is None:
        raise Forbidden(f"The image {image} is built in, and cannot be deleted.", code="built_in")
    quota.lock(caller.team.id)
    if image.team_id:
        quota.release(image.id)
        metering.set_usage(Subject("image", image.id, image.name, image.team_id))
    Image.objects.filter(pk=image.pk).delete()
    audit.record(caller, "image.delete", image.name, id=image.id, shared=image.shared)
    wake(COLLECT, host=image.host.name)


def publish(build: ImageBuild, **fields: object) -> Image:
    """Make or replace the image of a build's name, under its team's lock. Refused if the team has no quota for it."""
    fields |= {name: getattr(build, name) for name in ("host", "source", "labels", "sizes")}
    fields["created_at"] = timezone.now()
    image, _ = named_by(build).update_or_create(defaults=fields | {"team_id": owner_of(build), "name": build.name})
    if not image.shared:
        subject = Subject("image", image.id, image.name, build.team_id, build.user_id, build.key_id, build.labels)
        size_gib = -(-image.size_bytes // GIB)
        quota.reserve(subject, quota.Claim(images=1, disk_gib=size_gib))
        metering.set_usage(subject, storage_gib=size_gib)
    return image


def owner_of(build: ImageBuild) -> UUID | None:
    return None if build.shared else build.team_id


def named_by(build: ImageBuild) -> QuerySet[Image]:
    return Image.objects.filter(team=owner_of(build), name=build.name)
