"""The secrets page."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from accounts.pages.access import PageRequest, team_page
from accounts.pages.forms import go_to, parse, refusals_shown_in, status_of, submitted
from common.lookup import found
from networking import vault
from networking.forms import SecretForm
from networking.schemas import SecretIn, SecretPatch


@never_cache
@team_page
def secrets(request: PageRequest, name: str | None = None) -> HttpResponse:
    visible = vault.visible(request.caller).order_by("name")
    editing = found(visible, "secret", name=name) if name else None
    form = SecretForm(submitted(request), initial=vars(editing) if editing else None)
    form.fields["name"].disabled = editing is not None
    form.fields["value"].required = editing is None
    if form.is_valid():
        with refusals_shown_in(form):
            values = form.values()
            if editing:
                saved = vault.change(request.caller, values.pop("name"), parse(SecretPatch, **values))
            else:
                saved = vault.create(request.caller, parse(SecretIn, **values))
            messages.success(request, f"{saved} is saved.")
            return go_to(request, "networking:secrets")
    context = {"form": form, "secrets": visible, "editing": editing}
    return render(request, "networking/secrets.html", context, status=status_of(form))


@require_POST
@team_page
def delete_secret(request: PageRequest, name: str) -> HttpResponse:
    vault.delete(request.caller, name)
    messages.success(request, f"{name} is deleted.")
    return go_to(request, "networking:secrets")
