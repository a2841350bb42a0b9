"""Ways in that allauth does not provide: the one-time link and the invitation."""

from uuid import UUID

from django import forms
from django.contrib import auth
from django.contrib.auth.password_validation import validate_password
from django.contrib.auth.views import redirect_to_login
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from accounts import invitations, signin_links
from accounts.callers import SESSION_TEAM
from accounts.models import Invitation, User
from accounts.pages.access import refusal
from accounts.pages.forms import status_of, submitted
from common.errors import RoostError


class PasswordForm(forms.Form):
    password = forms.CharField(
        label="Choose a password",
        help_text="At least 10 characters.",
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password", "autofocus": True}),
    )


@require_GET
@transaction.atomic
def signin_link(request: HttpRequest, user_id: UUID, token: str) -> HttpResponse:
    if request.user.pk != user_id:
        try:
            auth.login(request, signin_links.user_of(user_id, token))
        except RoostError as error:
            return refusal(request, error)
    return redirect("/")


@never_cache
def join(request: HttpRequest, token: str) -> HttpResponse:
    try:
        return _join(request, invitations.find(token))
    except RoostError as error:
        return refusal(request, error)


def _join(request: HttpRequest, invitation: Invitation) -> HttpResponse:
    if isinstance(request.user, User):
        if request.method != "POST":
            return render(request, "accounts/join.html", {"invitation": invitation})
        invitations.accept(invitation, request.user)
    elif User.objects.filter(email=invitation.email).exists():
        return redirect_to_login(request.path)
    else:
        form = PasswordForm(submitted(request))
        if not form.is_valid():
            context = {"invitation": invitation, "form": form}
            return render(request, "accounts/join.html", context, status=status_of(form))
        auth.login(request, invitations.accept_as_new_user(invitation, form.cleaned_data["password"]))
    request.session[SESSION_TEAM] = str(invitation.team_id)
    return redirect("/")
