"""Finding what a caller may reach. Another team's id is answered like one that does not exist."""

from typing import TypeVar
from uuid import UUID

from django.db.models import Model, Q, QuerySet, Value
from django.db.models.functions import Lower
from django.db.models.lookups import Exact
from django.dispatch import receiver

from accounts import keys
from accounts.callers import Caller
from accounts.scopes import Scope
from common.errors import Invalid, NotFound
from common.prepared import Prepared
from workspaces.models import Attachment, Image, Volume, Workspace
from workspaces.models.workspaces import PRESENT

M = TypeVar("M", bound=Model)


def workspaces(caller: Caller) -> QuerySet[Workspace]:
    caller.require("read", caller.workspace_id)
    rows = _workspaces_of(caller.team.id)
    return rows.filter(pk=caller.workspace_id) if caller.workspace_id else rows


def workspace(caller: Caller, reference: UUID | str, scope: Scope = "read") -> Workspace:
    """Find one of the team's workspaces by id or by name, and check that the caller has the scope on it."""
    row = with_id(caller.team.id, reference) or named(_workspaces_of(caller.team.id), "workspace", reference)
    caller.require(scope, row.id)
    return row


def with_id(team_id: UUID, reference: UUID | str) -> Workspace | None:
    """Find one of the team's workspaces by id, without checking any scope."""
    try:
        return _workspace_with_id.first(team_id, UUID(str(reference)))
    except ValueError:
        return None


def _workspaces_of(team_id: UUID) -> QuerySet[Workspace]:
    return Workspace.objects.filter(PRESENT, team=team_id).select_related("host")


@Prepared
def _workspace_with_id(team_id: UUID, workspace_id: UUID) -> QuerySet[Workspace]:
    return _workspaces_of(team_id).filter(pk=workspace_id)


@receiver(keys.limiting_to_workspace)
def _require_own_workspace(caller: Caller, workspace_id: UUID, **_: object) -> None:
    workspace(caller, workspace_id)


def team_of(reference: UUID | str) -> UUID | None:
    """Find which team owns a workspace, to choose among a signed-in user's teams. It grants nothing."""
    try:
        return Workspace.objects.filter(pk=UUID(str(reference))).values_list("team_id", flat=True).first()
    except ValueError:  # a name, which means something only within a team
        return None


def volumes(caller: Caller) -> QuerySet[Volume]:
    caller.require("read")
    return Volume.objects.filter(PRESENT, team=caller.team).select_related("host")


def volume(caller: Caller, reference: UUID | str, scope: Scope = "read") -> Volume:
    caller.require(scope)
    return named(Volume.objects.filter(PRESENT, team=caller.team).select_related("host"), "volume", reference)


@Prepared
def attachments_of(workspace_id: UUID) -> QuerySet[Attachment]:
    """Query a workspace's attachments. The caller has checked the right to the workspace."""
    return Attachment.objects.filter(workspace=workspace_id).select_related("volume")


def images(caller: Caller) -> QuerySet[Image]:
    return Image.objects.filter(Q(team=caller.team) | Q(team=None))


@Prepared
def _image_named(team_id: UUID, name: str) -> QuerySet[Image]:
    return Image.objects.filter(Q(team=team_id) | Q(team=None), name=name).order_by("team")


def image(caller: Caller, name: str) -> Image:
    """Find an image by name. A team's own image hides a shared one of the same name."""
    found = _image_named.first(caller.team.id, name.strip().lower())
    if found is None:
        known = ", ".join(images(caller).order_by("team", "name").values_list("name", flat=True)[:10])
        raise Invalid(f"image: there is no image named {name!r}. Some that exist: {known}.", code="unknown_image")
    return found


def named(rows: QuerySet[M], noun: str, reference: UUID | str) -> M:
    text = str(reference)
    try:
        rows = rows.filter(pk=UUID(text))
    except ValueError:
        rows = rows.filter(Exact(Lower("name"), Lower(Value(text)))) if text.isprintable() else rows.none()
    for row in rows[:1]:
        return row
    raise NotFound(f"Your team has no {noun} {text[:70]!r}.")


def labelled(rows: QuerySet[M], selectors: list[str]) -> QuerySet[M]:
    """Rows that match every selector: `key=value`, or `key` for any value."""
    for selector in selectors:
        key, has_value, value = selector.partition("=")
        if not key:
            raise Invalid("label: write it as key=value.")
        rows = rows.filter(labels__contains={key: value}) if has_value else rows.filter(labels__has_key=key)
    return rows
