"""A workspace's history, and the stream of a team's."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from django.http import StreamingHttpResponse
from ninja import Header, Query, Router

from accounts.callers import ApiRequest
from common import streams
from common.api import Page, Paging, Text, page
from common.db import db
from workspaces import access, representations
from workspaces.lifecycle import events
from workspaces.representations import EventOut

router = Router(tags=["events"])

EVENT_STREAM = "text/event-stream"


@router.get("/workspaces/{id}/events", response=Page[EventOut])
def list_events(request: ApiRequest, id: Text, paging: Query[Paging]) -> dict[str, Any]:
    workspace = access.workspace(request.auth, id)
    found = page(events.visible(request.auth).filter(workspace=workspace), paging, by="id")
    return found | {"items": [representations.event(row) for row in found["items"]]}


@router.get("/events", openapi_extra=streams.replies_with(EVENT_STREAM, "Server-sent events, each as JSON"))
async def stream_events(
    request: ApiRequest,
    workspace: Text | None = None,
    after: int | None = Header(None, alias="Last-Event-ID", ge=0, lt=2**63),
) -> StreamingHttpResponse:
    """Stream the team's events from now on, or with `Last-Event-ID` from just after that event, with none missed."""
    rows = events.visible(request.auth)
    if workspace is not None:
        rows = rows.filter(workspace=await db(access.workspace, request.auth, workspace))

    async def lines() -> AsyncGenerator[str, None]:
        async with aclosing(events.follow(request.auth, rows, after)) as batches:
            async for batch in batches:
                shown = map(representations.event, batch)
                yield "".join(f"id: {each.id}\ndata: {each.model_dump_json()}\n\n" for each in shown) or ":\n\n"

    started = await streams.started(lines())
    return StreamingHttpResponse(started, content_type=EVENT_STREAM, headers={"X-Accel-Buffering": "no"})
