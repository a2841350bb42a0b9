"""Joins Django's forms, which parse and redisplay, to the domain functions, which decide."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeVar

import pydantic
from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from accounts.pages.access import is_htmx
from common.errors import Invalid, RoostError

S = TypeVar("S", bound=pydantic.BaseModel)


def parse(schema: type[S], **values: Any) -> S:
    """Validate what a page sends with a schema of the REST API, and raise Invalid for the first problem."""
    try:
        return schema(**values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        field = str(first["loc"][0]) if first["loc"] else None
        message = first["msg"].removeprefix("Value error, ")
        raise Invalid(f"{field}: {message}" if field else message) from None


@contextlib.contextmanager
def refusals_shown_in(form: forms.BaseForm) -> Iterator[None]:
    """Show an error from the block in the form, keeping what was typed.

    The error goes beside the field that it names, or else above the form.
    """
    try:
        yield
    except RoostError as error:
        field, _, message = error.message.partition(": ")
        if field in form.fields:
            form.add_error(field, message[:1].upper() + message[1:])
        else:
            form.add_error(None, error.message)


def submitted(request: HttpRequest) -> Any:
    """The data to bind a form to."""
    return request.POST if request.method == "POST" else None


def status_of(form: forms.BaseForm) -> int:
    return 422 if form.errors else 200


def go_to(request: HttpRequest, route: str, *args: Any) -> HttpResponse:
    """Load another page, whether the browser or htmx asked."""
    response = redirect(route, *args)
    return HttpResponse(headers={"HX-Redirect": response.url}) if is_htmx(request) else response


def changed(response: HttpResponse) -> HttpResponse:
    """Make the response tell the page's live parts to reload now."""
    response["HX-Trigger"] = "changed"
    return response
