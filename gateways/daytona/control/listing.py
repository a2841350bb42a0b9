"""The list of sandboxes, and its filters."""

from datetime import datetime
from typing import Annotated, Any, Literal

import pydantic
from django.db.models import Q
from ninja import Query
from pydantic import Field

from accounts.callers import ApiRequest, Caller
from common.api import Paging, page, storable
from common.db import db
from common.input_limits import bounded_json
from gateways.conventions import Body, Json
from gateways.daytona import representations
from workspaces import access
from workspaces.lifecycle.states import State

Amount = Annotated[float | None, Field(ge=0, le=2**20)]

_ORDERS = {
    "name": "name",
    "cpu": "cpu",
    "memoryGib": "memory_mib",
    "diskGib": "disk_gib",
    "createdAt": "created_at",
    "lastActivityAt": "moved_at",
}
_LABELS = pydantic.TypeAdapter(Annotated[dict[str, str], pydantic.AfterValidator(storable)])


class Filters(Body):
    cursor: str | None = None
    limit: int = 100
    sort: Literal[tuple(_ORDERS)] = "createdAt"  # type: ignore[valid-type]
    order: Literal["asc", "desc"] = "desc"
    id: str | None = None
    name: str | None = None
    labels: str = "{}"
    states: list[str] = []
    snapshots: list[str] = []
    min_cpu: Amount = None
    max_cpu: Amount = None
    min_memory_gi_b: Amount = None
    max_memory_gi_b: Amount = None
    min_disk_gi_b: Amount = None
    max_disk_gi_b: Amount = None
    is_public: bool | None = None
    is_recoverable: bool | None = None
    created_at_after: datetime | None = None
    created_at_before: datetime | None = None
    last_event_after: datetime | None = None
    last_event_before: datetime | None = None
    auto_destroy_at_after: datetime | None = None
    auto_destroy_at_before: datetime | None = None

    def condition(self) -> Q:
        lookups: dict[str, Any] = {
            "name__istartswith": self.name,
            "labels__contains": _LABELS.validate_json(bounded_json(self.labels)) or None,
            "image__in": self.snapshots or None,
            "cpu__gte": self.min_cpu,
            "cpu__lte": self.max_cpu,
            "memory_mib__gte": self.min_memory_gi_b and self.min_memory_gi_b * 1024,
            "memory_mib__lte": self.max_memory_gi_b and self.max_memory_gi_b * 1024,
            "disk_gib__gte": self.min_disk_gi_b,
            "disk_gib__lte": self.max_disk_gi_b,
            "created_at__gte": self.created_at_after,
            "created_at__lte": self.created_at_before,
            "moved_at__gte": self.last_event_after,
            "moved_at__lte": self.last_event_before,
            "expires_at__gte": self.auto_destroy_at_after,
            "expires_at__lte": self.auto_destroy_at_before,
        }
        condition = Q(**{lookup: value for lookup, value in lookups.items() if value is not None})
        if self.id:
            condition &= Q(id__istartswith=self.id) | Q(daytona__id__istartswith=self.id)
        if self.states:
            condition &= Q(state__in=[ours for ours, theirs in representations.STATES.items() if theirs in self.states])
        for wanted, flag in [(self.is_public, Q(daytona__public=True)), (self.is_recoverable, Q(state=State.FAILED))]:
            if wanted is not None:
                condition &= flag if wanted else ~flag
        return condition


def _page(caller: Caller, filters: Filters) -> Json:
    rows = access.workspaces(caller).filter(filters.condition()).select_related("daytona")
    paging = Paging(limit=filters.limit, cursor=filters.cursor)
    found = page(
        rows.prefetch_related("attachments"), paging, by=_ORDERS[filters.sort], oldest_first=filters.order == "asc"
    )
    return {"items": [representations.shown(row) for row in found["items"]], "nextCursor": found["next_cursor"]}


async def list_sandboxes(request: ApiRequest, filters: Query[Filters]) -> Json:
    return await db(_page, request.auth, filters)
