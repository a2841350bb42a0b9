"""The Images page, and the page of one build."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from accounts.pages.access import PageRequest, is_htmx, team_page
from accounts.pages.forms import go_to, parse, refusals_shown_in, status_of, submitted
from common.api import Paging, page
from workspaces.images import builds, catalog
from workspaces.images.schemas import ImageIn, Position

PAGE_SIZE = 50
RECENT_BUILDS = 15


class ImageForm(forms.Form):
    name = forms.CharField(max_length=200, help_text="An image of the same name is replaced.")
    shared = forms.BooleanField(required=False, label="Share it with every team")

    def wanted(self) -> dict[str, Any]:
        return self.cleaned_data


class PullForm(ImageForm):
    reference = forms.CharField(max_length=400, widget=forms.TextInput({"placeholder": "python:3.12-slim"}))
    username = forms.CharField(required=False, widget=forms.TextInput({"autocomplete": "off"}))
    password = forms.CharField(
        required=False,
        label="Password or token",
        help_text="For a private image. It is used for this pull, and not kept.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )

    def wanted(self) -> dict[str, Any]:
        values = dict(self.cleaned_data)
        login = {name: values.pop(name) for name in ("username", "password")}
        return values | {"credentials": [login] if any(login.values()) else []}


class BuildForm(ImageForm):
    dockerfile = forms.CharField(
        initial="FROM base\nRUN pip install --no-cache-dir httpx\n",
        help_text="FROM may name an image on this page. For COPY, send a context through the API.",
        widget=forms.Textarea({"rows": 10, "class": "mono", "spellcheck": "false"}),
        strip=False,
    )


@team_page
def index(request: PageRequest) -> HttpResponse:
    building = "build" in request.GET
    form = (BuildForm if building else PullForm)(submitted(request))
    if form.is_valid():
        with refusals_shown_in(form):
            return redirect("images:build", builds.start(request.caller, parse(ImageIn, **form.wanted())).id)
    paging = parse(Paging, limit=PAGE_SIZE, cursor=request.GET.get("cursor"))
    context = {
        "form": form,
        "building": building,
        "page": page(catalog.visible(request.caller), paging),
        "builds": builds.visible(request.caller).order_by("-created_at")[:RECENT_BUILDS],
    }
    return render(
        request, "images/_list.html" if is_htmx(request) else "images/list.html", context, status=status_of(form)
    )


@require_POST
@team_page
def delete(request: PageRequest, name: str) -> HttpResponse:
    catalog.delete(request.caller, image := catalog.get(request.caller, name))
    messages.success(request, f"{image} is deleted.")
    return go_to(request, "images:list")


@team_page
def show_build(request: PageRequest, build_id: UUID) -> HttpResponse:
    build = builds.get(request.caller, build_id)
    if is_htmx(request):
        return render(request, "images/_state.html", {"build": build})
    return render(request, "images/build.html", {"build": build, "log": builds.log(build)})


@team_page
def log(request: PageRequest, build_id: UUID) -> HttpResponse:
    build = builds.get(request.caller, build_id)
    offset = parse(Position, offset=request.GET.get("offset", 0)).offset
    return render(request, "images/_log.html", {"build": build, "log": builds.log(build, offset)})


@require_POST
@team_page
def cancel(request: PageRequest, build_id: UUID) -> HttpResponse:
    builds.cancel(request.caller, builds.get(request.caller, build_id))
    return go_to(request, "images:build", build_id)


app_name = "images"
urlpatterns = [
    path("images/", index, name="list"),
    path("images/<str:name>/delete/", delete, name="delete"),
    path("images/builds/<uuid:build_id>/", show_build, name="build"),
    path("images/builds/<uuid:build_id>/log/", log, name="log"),
    path("images/builds/<uuid:build_id>/cancel/", cancel, name="cancel"),
]
