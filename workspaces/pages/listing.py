"""The list of a team's workspaces."""

from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import render
from pydantic import Field

from accounts.pages.access import PageRequest, is_htmx, team_page
from accounts.pages.forms import parse
from common.api import Input, Paging, page
from workspaces import access
from workspaces.lifecycle.states import AWAKE, State

PAGE_SIZE = 50
GROUPS = {
    "running": AWAKE,
    "suspended": {State.SUSPENDED},
    "stopped": {State.STOPPING, State.STOPPED},
    "failed": {State.FAILED},
}


class Search(Input):
    q: str = Field("", max_length=1200)
    show: str = ""
    cursor: str = Field("", max_length=500)


@team_page
def index(request: PageRequest) -> HttpResponse:
    search = parse(Search, **{name: request.GET.get(name, "").strip() for name in Search.model_fields})
    rows = access.workspaces(request.caller)
    by_state = dict(rows.values_list("state").annotate(Count("id")))
    rows = access.labelled(rows, [search.q]) if "=" in search.q[1:] else rows.filter(name__icontains=search.q)
    if search.show in GROUPS:
        rows = rows.filter(state__in=GROUPS[search.show])
    context = {
        "search": search,
        "total": sum(by_state.values()),
        "counts": {group: sum(by_state.get(state, 0) for state in states) for group, states in GROUPS.items()},
        "page": page(rows, Paging(limit=PAGE_SIZE, cursor=search.cursor)),
    }
    return render(request, "workspaces/_list.html" if is_htmx(request) else "workspaces/list.html", context)
