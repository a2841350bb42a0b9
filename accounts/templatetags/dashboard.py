"""Tags that the dashboard's frame uses."""

from django import template
from django.db.models import QuerySet
from django.templatetags.static import static
from django.urls import reverse
from django.utils.html import format_html

from accounts.models import Team, User

register = template.Library()


@register.simple_tag
def icon(name: str) -> str:
    """One of the symbols in static/icons.svg."""
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("icons.svg"), name)


@register.simple_tag(takes_context=True)
def nav_link(context: template.Context, route: str, label: str, icon_name: str) -> str:
    try:
        url = reverse(route)
    except Exception:  # TEMP until every app's pages exist
        return ""
    current = format_html(' aria-current="{}"', "page") if context["request"].path.startswith(url) else ""
    return format_html('<a href="{}"{}>{}{}</a>', url, current, icon(icon_name), label)


@register.filter
def teams(user: User) -> QuerySet[Team]:
    return Team.objects.filter(memberships__user=user).order_by("name")
