"""Tags that the dashboard's frame uses."""

from datetime import datetime, timedelta

from django import template
from django.db.models import QuerySet
from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.timesince import timesince

from accounts.models import Team, User

register = template.Library()


@register.simple_tag
def icon(name: str) -> str:
    """Render one of the symbols in static/icons.svg."""
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("icons.svg"), name)


@register.simple_tag(takes_context=True)
def nav_link(context: template.Context, route: str, label: str, icon_name: str) -> str:
    url = reverse(route)
    current = format_html(' aria-current="{}"', "page") if context["request"].path.startswith(url) else ""
    return format_html('<a href="{}"{}>{}{}</a>', url, current, icon(icon_name), label)


@register.filter
def teams(user: User) -> QuerySet[Team]:
    return Team.objects.filter(memberships__user=user).order_by("name")


@register.filter
def ago(moment: datetime) -> str:
    """Say how long ago a moment was. It is to the minute, so that a live part is not redrawn every second."""
    words = f"{timesince(moment, depth=1)} ago" if timezone.now() - moment >= timedelta(minutes=1) else "just now"
    return format_html('<time title="{} UTC">{}</time>', f"{moment:%Y-%m-%d %H:%M:%S}", words)
