"""Ways in that allauth does not provide: the one-time link."""

from uuid import UUID

from django.contrib import auth
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_GET

from accounts import signin_links
from accounts.pages.access import refusal
from common.errors import NotFound


@require_GET
@transaction.atomic
def signin_link(request: HttpRequest, user_id: UUID, token: str) -> HttpResponse:
    if request.user.pk != user_id:
        try:
            auth.login(request, signin_links.user_of(user_id, token))
        except NotFound as error:
            return refusal(request, error)
    return redirect("/")
