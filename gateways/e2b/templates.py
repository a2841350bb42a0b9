"""What a template's name means: a build made through E2B's SDKs, a snapshot, or any of Roost's images."""

import re
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Q, QuerySet

from accounts.callers import Caller
from billing import quota
from common.errors import Invalid, NotFound
from gateways.conventions import Json
from gateways.e2b import sandboxes
from gateways.e2b.models import TemplateBuild
from workspaces.images import catalog
from workspaces.models import Snapshot
from workspaces.snapshots import records

DEFAULT_TAG = "default"
_BUILT_IN = {"code-interpreter-v1": "code", "e2bdev/base": "base", "e2bdev/code-interpreter": "code"}
_NAME = re.compile(r"([a-z0-9][a-z0-9._-]{0,69}(?:/[a-z0-9][a-z0-9._-]{0,69})?)(?::([a-z0-9_][a-z0-9._-]{0,127}))?")


@dataclass
class Template:
    name: str
    source: Json
    """Fields of `WorkspaceIn`."""
    build: TemplateBuild | None = None


def split(text: str) -> tuple[str, str]:
    """Split NAME:TAG into the name and the tag, which may be empty."""
    if not (found := _NAME.fullmatch(text.strip().lower())):
        raise Invalid(f"{text[:80]!r} is not NAME or NAME:TAG, each of letters, digits and . _ -")
    return found[1], found[2] or ""


def builds(caller: Caller) -> QuerySet[TemplateBuild]:
    caller.require("read")
    return TemplateBuild.objects.filter(team=caller.team).order_by("-created_at")


def ready(caller: Caller, name: str) -> list[TemplateBuild]:
    """List a template's finished builds, newest first, each with the tags that still point to it."""
    rows = list(builds(caller).filter(name=name))
    made = set(catalog.visible(caller).filter(name__in=[row.image for row in rows]).values_list("name", flat=True))
    found, taken = [row for row in rows if row.image in made], set()
    for row in found:
        row.tags = [tag for tag in row.tags if tag not in taken]
        taken.update(row.tags)
    return found


def build_named(caller: Caller, text: str) -> TemplateBuild | None:
    name, _, tag = text.strip().lower().partition(":")
    return next((row for row in ready(caller, name) if (tag or DEFAULT_TAG) in (*row.tags, str(row.id))), None)


def snapshots(caller: Caller, name_or_id: str | None = None) -> QuerySet[Snapshot]:
    """Return the snapshots of sandboxes, newest first."""
    rows = records.visible(caller).filter(workspace__e2b__isnull=False, state=Snapshot.State.READY, expires_at=None)
    if name_or_id:
        named = Q(name__iexact=name_or_id) | Q(name__iexact=name_or_id.removesuffix(f":{DEFAULT_TAG}"))
        rows = rows.filter(named | Q(pk=sandboxes.uuid_of(name_or_id)))
    return rows.order_by("-created_at")


def built_in(text: str) -> str:
    return _BUILT_IN.get(text.removesuffix(":latest"), text)


def resolve(caller: Caller, text: str) -> Template:
    if build := build_named(caller, text):
        return Template(build.name, {"image": build.image, "cpu": build.cpu, "memory_mib": build.memory_mib}, build)
    if image := catalog.visible(caller).filter(name=built_in(text.strip().lower())).first():
        return Template(text, {"image": image.name})
    if text and (snapshot := snapshots(caller, text).first()):
        return Template(str(snapshot.id), {"snapshot": str(snapshot.id)})
    raise NotFound(f"The template {text[:80]!r} was not found. Build it, or name one of Roost's images.")


@transaction.atomic
def retag(caller: Caller, name: str, tags: list[str], onto: TemplateBuild | None) -> None:
    """Take these tags from every build of the template, and give them to one or none."""
    caller.require("write")
    quota.lock(caller.team.id)
    for row in builds(caller).filter(name=name):
        row.tags = [tag for tag in row.tags if tag not in tags] + tags * (row == onto)
        row.save(update_fields=["tags"])


def drop(caller: Caller, rows: list[TemplateBuild]) -> None:
    caller.require("write")
    for row in rows:
        for image in catalog.visible(caller).filter(name=row.image, team=caller.team):
            catalog.delete(caller, image)
        row.delete()
