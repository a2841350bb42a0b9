"""The SSH keys page."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_POST

from accounts.pages.access import PageRequest, team_page
from accounts.pages.forms import go_to, parse, refusals_shown_in, status_of, submitted
from terminals.ssh import keys


class SshKeyForm(forms.Form):
    public_key = forms.CharField(
        widget=forms.Textarea({"rows": 5, "placeholder": "ssh-ed25519 AAAA… me@laptop", "spellcheck": "false"}),
        help_text="The contents of ~/.ssh/id_ed25519.pub. ssh-keygen -t ed25519 makes one.",
    )
    name = forms.CharField(
        max_length=90, required=False, widget=forms.TextInput({"placeholder": "By default the key's comment"})
    )


@team_page
def index(request: PageRequest) -> HttpResponse:
    form = SshKeyForm(submitted(request))
    if form.is_valid():
        with refusals_shown_in(form):
            keys.add(request.caller, parse(keys.SshKeyIn, **form.cleaned_data))
            messages.success(request, "The key is added.")
            return go_to(request, "ssh:keys")
    context = {"form": form, "keys": keys.visible(request.caller).order_by("-created_at"), "gateway": keys.gateway()}
    return render(request, "ssh/keys.html", context, status=status_of(form))


@require_POST
@team_page
def remove(request: PageRequest, key_id: UUID) -> HttpResponse:
    keys.remove(request.caller, key_id)
    messages.success(request, "The key is removed.")
    return go_to(request, "ssh:keys")


app_name = "ssh"
urlpatterns = [path("ssh-keys/", index, name="keys"), path("ssh-keys/<uuid:key_id>/remove/", remove, name="remove_key")]
