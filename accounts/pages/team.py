"""A team's members and invitations, and moving between teams."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from accounts import invitations, schemas, teams
from accounts.callers import SESSION_TEAM
from accounts.pages.access import PageRequest, team_page
from accounts.pages.forms import go_to, parse, refusals_shown_in, status_of, submitted
from accounts.scopes import Role
from common.errors import NotFound


class InvitationForm(forms.Form):
    email = forms.EmailField(max_length=254, widget=forms.EmailInput({"placeholder": "colleague@example.com"}))
    role = forms.ChoiceField(
        choices=Role.choices,
        initial=Role.MEMBER,
        help_text="Viewers look. Members create and use workspaces. Owners also manage people, budgets and secrets.",
    )


class TeamForm(forms.Form):
    name = forms.CharField(max_length=100)


@never_cache
@team_page
def index(request: PageRequest) -> HttpResponse:
    caller = request.caller
    form = InvitationForm(submitted(request))
    context: dict[str, Any] = {"roles": Role.choices}
    if form.is_valid():
        with refusals_shown_in(form):
            invitation, url = invitations.create(caller, **form.cleaned_data)
            context |= {"invited": invitation, "url": url, "emailed": invitations.send(invitation, url)}
            form = InvitationForm()
    context |= {"form": form, "members": caller.team.memberships.select_related("user").order_by("user__email")}
    if "manage" in caller.scopes:
        context["invitations"] = invitations.visible(caller).order_by("email")
    return render(request, "accounts/team.html", context, status=status_of(form))


@team_page
def new(request: PageRequest) -> HttpResponse:
    request.caller.require("admin")
    form = TeamForm(submitted(request))
    if form.is_valid():
        with refusals_shown_in(form):
            team = teams.create(request.caller, parse(schemas.TeamIn, **form.cleaned_data).name)
            request.session[SESSION_TEAM] = str(team.id)
            return go_to(request, "accounts:team")
    return render(request, "accounts/new_team.html", {"form": form}, status=status_of(form))


@require_POST
@team_page
def switch(request: PageRequest) -> HttpResponse:
    team_id = request.POST.get("team")
    if team_id not in {str(membership.team_id) for membership in request.user.memberships.all()}:
        raise NotFound("You are not in that team.")
    request.session[SESSION_TEAM] = team_id
    return go_to(request, "/")


@require_POST
@team_page
def rename(request: PageRequest) -> HttpResponse:
    teams.rename(request.caller, parse(schemas.TeamIn, name=request.POST.get("name")).name)
    return go_to(request, "accounts:team")


@require_POST
@team_page
def set_role(request: PageRequest, user_id: UUID) -> HttpResponse:
    member = teams.set_role(request.caller, user_id, parse(schemas.MemberPatch, role=request.POST.get("role")).role)
    messages.success(request, f"{member.user.email} now has the role {member.role}.")
    return go_to(request, "accounts:team")


@require_POST
@team_page
def remove(request: PageRequest, user_id: UUID) -> HttpResponse:
    teams.remove(request.caller, user_id)
    return go_to(request, "accounts:team")


@require_POST
@team_page
def withdraw(request: PageRequest, invitation_id: UUID) -> HttpResponse:
    invitations.withdraw(request.caller, invitation_id)
    return go_to(request, "accounts:team")
