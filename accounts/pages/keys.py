"""The API keys page."""

from datetime import timedelta
from uuid import UUID

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from accounts import keys, schemas
from accounts.pages.access import PageRequest, team_page
from accounts.pages.forms import go_to, parse, refusals_shown_in, status_of, submitted
from accounts.scopes import MEANINGS, SCOPES, TOOLS
from common import client_env


class KeyForm(forms.Form):
    name = forms.CharField(max_length=100, widget=forms.TextInput({"placeholder": "ci-agent"}))
    days = forms.TypedChoiceField(
        label="Expires",
        choices=[(1, "In a day"), (7, "In a week"), (30, "In 30 days"), (365, "In a year"), (0, "Never")],
        coerce=int,
        initial=30,
    )
    scopes = forms.MultipleChoiceField(
        choices=[(scope, scope) for scope in SCOPES], initial=list(keys.WORKSPACE_SCOPES), required=False
    )
    workspace_id = forms.UUIDField(
        label="Limit to one workspace",
        required=False,
        widget=forms.TextInput({"placeholder": "Workspace id (optional)"}),
    )
    tools = forms.MultipleChoiceField(choices=[(tool, tool) for tool in TOOLS], required=False)


@never_cache
@team_page
def index(request: PageRequest) -> HttpResponse:
    form = KeyForm(submitted(request), initial={"workspace_id": request.GET.get("workspace")})
    token = None
    if form.is_valid():
        with refusals_shown_in(form):
            values = dict(form.cleaned_data)
            days = values.pop("days")
            body = parse(schemas.KeyIn, expires_at=timezone.now() + timedelta(days) if days else None, **values)
            _, token = keys.create(request.caller, **body.model_dump())
            form = KeyForm()
    context = {
        "form": form,
        "token": token,
        "url": settings.ROOST_URL,
        "client_env": token and client_env.text(settings.ROOST_URL, token),
        "tools": TOOLS,
        "keys": keys.visible(request.caller).order_by("-created_at"),
        "scopes": {scope: MEANINGS[scope] for scope in SCOPES if scope in request.caller.scopes},
    }
    return render(request, "accounts/keys.html", context, status=status_of(form))


@require_POST
@team_page
def revoke(request: PageRequest, key_id: UUID) -> HttpResponse:
    keys.revoke(request.caller, key_id)
    messages.success(request, "The key is revoked.")
    return go_to(request, "accounts:keys")
