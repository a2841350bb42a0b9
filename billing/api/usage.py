"""A team's usage, its limits and the prices."""

from contextlib import suppress
from datetime import timedelta
from typing import Any, Literal
from uuid import UUID

from django.db.models import Min
from django.http import HttpResponse
from ninja import Field, Query, Router, Schema

from accounts.callers import ApiRequest, Caller
from accounts.models import Team
from billing import exports, limits, periods, reports, schemas, usage
from billing.models import Interval, Rate, Reservation
from common.api import Page, Paging, Text, page
from common.errors import Invalid
from common.lookup import found

router = Router()

MAX_DAYS = 366


class Selection(Schema):
    workspace: Text | None = Field(None, description="The id or name of a workspace or volume, also a deleted one")
    key: UUID | None = Field(None, description="Only what this API key made")
    start: schemas.Moment | None = Field(None, description="By default this month's start, or the workspace's")
    end: schemas.Moment | None = Field(None, description="By default now")
    team: UUID | Literal["all"] | None = Field(None, description="For Roost admins: another team, or all")

    def query(self, caller: Caller) -> usage.Query:
        team_id: UUID | None = caller.team.id
        if self.team:
            caller.require("admin")
            team_id = None if self.team == "all" else found(Team.objects, "team", pk=self.team).id
        subject_id = _subject(team_id, self.workspace) if self.workspace is not None else None
        if not self.team:
            caller.require("read", subject_id)
        end = self.end or periods.now()
        start = self.start or periods.midnight(periods.month_of(end - timedelta(seconds=bool(self.end))))
        if subject_id and not self.start:
            first = Interval.objects.filter(subject_id=subject_id).aggregate(at=Min("started_at"))["at"]
            start = min(first or end, end)
        if start > end:
            raise Invalid("start: it must not be after end, which is by default now.")
        return usage.Query(start, end, team_id, subject_id, self.key)


def _subject(team_id: UUID | None, reference: str) -> UUID:
    """Find a workspace's or volume's id by id or name. A name means the latest one to have had it."""
    team = {"team_id": team_id} if team_id else {}
    with suppress(ValueError):
        return found(Reservation.objects, "workspace", pk=UUID(reference), **team).subject_id
    return found(Interval.objects.order_by("-id"), "workspace", name=reference, **team).subject_id


class Breakdown(Selection):
    by: usage.Grouping
    label: Text = Field("", description="The label to group by")

    def tallies(self, caller: Caller) -> list[usage.Tally]:
        query = self.query(caller)
        if self.by == "label" and not self.label:
            raise Invalid("label: name the label to group by.")
        if self.by == "day" and query.end - query.start > timedelta(days=MAX_DAYS):
            raise Invalid(f"start: usage by day covers at most {MAX_DAYS} days at a time.")
        return usage.grouped(query, self.by, self.label)


@router.get("/usage", response=schemas.UsageOut)
def get_usage(request: ApiRequest, selection: Query[Selection]) -> dict[str, Any]:
    """Get what has been used and what it costs, up to this second."""
    query = selection.query(request.auth)
    return exports.figures(usage.total(query)) | {"start": query.start, "end": query.end}


@router.get("/usage/breakdown", response=Page[schemas.GroupOut])
def break_down_usage(request: ApiRequest, breakdown: Query[Breakdown], paging: Query[Paging]) -> dict[str, Any]:
    """Get usage in groups.

    Days come in order, and other groups dearest first. Give `end` to keep the order still between pages.
    """
    if not (cursor := paging.cursor or "0").isdecimal():
        raise Invalid("cursor: pass the next_cursor of the previous page, unchanged.")
    tallies, first = breakdown.tallies(request.auth), int(cursor)
    last = first + paging.limit
    return {
        "items": [{"id": tally.id, "name": tally.name, **exports.figures(tally)} for tally in tallies[first:last]],
        "next_cursor": str(last) if last < len(tallies) else None,
    }


@router.get("/usage/breakdown.csv")
def export_usage(request: ApiRequest, breakdown: Query[Breakdown]) -> HttpResponse:
    """Download every group of a breakdown in one CSV file."""
    return exports.usage_csv(breakdown.by, breakdown.tallies(request.auth))


@router.get("/usage/intervals", response=Page[schemas.IntervalOut])
def list_intervals(request: ApiRequest, selection: Query[Selection], paging: Query[Paging]) -> dict[str, Any]:
    """List the meter's own records, from which any invoice can be worked out again."""
    return page(usage.intervals(selection.query(request.auth)), paging, by="started_at")


@router.get("/limits", response=schemas.LimitsOut)
def get_limits(request: ApiRequest) -> dict[str, Any]:
    """Get the team's limits, where each comes from, and present use."""
    request.auth.require("read")
    return reports.limits_of(limits.account_of(request.auth.team.id))


@router.get("/rates", response=Page[schemas.RateOut])
def list_rates(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """List past, present and coming prices. Each holds until the next for the same resource."""
    return page(Rate.objects.all(), paging, by="starts_at")
