"""The base of every page of the admin panel.

Django's admin lists, searches and shows rows, and may save none. A change is an `operation`: a form in front of the
domain function that REST calls too, so it takes the same locks and leaves the same audit entry.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.utils import unquote
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html

from accounts.callers import Caller
from accounts.pages.access import PageRequest
from accounts.pages.forms import refusals_shown_in, status_of, submitted
from common.errors import NotFound

Shown = tuple[str, dict[str, Any]]
"""A template and its context, for a result that can be shown only once."""
Perform = Callable[[Any, Caller, Any, Any], str | Shown]
"""A method that takes the caller, the row and the valid form, and returns what to tell the admin."""


@dataclass(frozen=True)
class Operation:
    perform: Perform
    label: str
    form: Callable[[Any, Any], forms.BaseForm]
    on_row: bool
    offered: Callable[[Any], Any]
    danger: bool

    @property
    def explanation(self) -> str:
        return self.perform.__doc__ or ""


def operation(
    label: str,
    form: Callable[[Any, Any], forms.BaseForm] = lambda data, row: forms.Form(data),
    *,
    on_row: bool = True,
    offered: Callable[[Any], Any] = lambda row: True,
    danger: bool = False,
) -> Callable[[Perform], Operation]:
    """Turn a method into a button on each row's page, or on the list. Its docstring is shown above the form."""
    return lambda perform: Operation(perform, label, form, on_row, offered, danger)


def badge(text: str, tone: str = "") -> str:
    return format_html('<span class="badge {}">{}</span>', tone, text)


class Panel(admin.ModelAdmin):
    list_display: Any
    fields: ClassVar[Any]
    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    change_list_template = "admin/list.html"
    change_form_template = "admin/row.html"
    intro = ""

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.admin_site.has_permission(request)

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission

    def url(self, page: str = "changelist", *args: Any) -> str:
        return reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_{page}", args=args)

    @property
    def operations(self) -> dict[str, Operation]:
        return {name: value for name, value in vars(type(self)).items() if isinstance(value, Operation)}

    def get_urls(self) -> list[URLPattern]:
        own = [
            path(
                f"<object_id>/do/{name}/" if operation.on_row else f"do/{name}/",
                self.admin_site.admin_view(partial(self._operate, operation)),
                name=f"{self.opts.app_label}_{self.opts.model_name}_do_{name}",
            )
            for name, operation in self.operations.items()
        ]
        return own + super().get_urls()

    def details(self, caller: Caller, row: Any) -> dict[str, Any]:
        """Return extra context for the template of a row's page."""
        return {}

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        buttons = [(each, self.url(f"do_{name}")) for name, each in self.operations.items() if not each.on_row]
        return super().changelist_view(request, {"panel": self, "buttons": buttons})

    def render_change_form(self, request: Any, context: dict[str, Any], *args: Any, **kwargs: Any) -> HttpResponse:
        row = context["original"]
        buttons = [
            (each, self.url(f"do_{name}", row.pk))
            for name, each in self.operations.items()
            if each.on_row and each.offered(row)
        ]
        context |= {"buttons": buttons, **self.details(request.caller, row)}
        return super().render_change_form(request, context, *args, **kwargs)

    def _operate(self, operation: Operation, request: PageRequest, object_id: str | None = None) -> HttpResponse:
        row = None
        if object_id and not (row := self.get_object(request, unquote(object_id))):
            raise NotFound(f"There is no such {self.opts.verbose_name}.")
        form = operation.form(submitted(request), row)
        back = self.url("change", row.pk) if row else self.url()
        if form.is_valid():
            with refusals_shown_in(form):
                result = operation.perform(self, request.caller, row, form)
                if not isinstance(result, str):
                    page = self.admin_site.each_context(request) | {"title": operation.label} | result[1]
                    return render(request, result[0], page)
                messages.success(request, result)
                return redirect(back if object_id and self.get_object(request, object_id) else self.url())
        context = {"title": operation.label, "operation": operation, "row": row, "form": form, "back": back}
        return render(
            request, "admin/operation.html", self.admin_site.each_context(request) | context, status=status_of(form)
        )
