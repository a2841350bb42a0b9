"""States, sizes and isolation, in the words that every page uses."""

from django import template
from django.utils.html import format_html

from machines.runtimes.table import ISOLATIONS, workspaces_of_family
from workspaces.lifecycle.states import PASSING
from workspaces.models import Attachment, Volume
from workspaces.pages import fields

register = template.Library()
register.filter(fields.mebibytes)
register.filter(fields.idle_timeout)
register.filter(fields.delay)
register.filter(fields.duration)

_PASSING = {*PASSING, *Volume.PASSING, Attachment.State.ATTACHING, Attachment.State.DETACHING}


@register.filter
def state_badge(state: str) -> str:
    tone = "passing" if state in _PASSING else state
    return format_html('<span class="badge state {}">{}</span>', tone, state.capitalize())


@register.filter
def isolation_name(isolation: str) -> str:
    return ISOLATIONS[isolation].label


@register.filter
def isolation_meaning(isolation: str) -> str:
    return ISOLATIONS[isolation].meaning


@register.filter
def fitting_workspaces(volume_family: str) -> str:
    """Name the workspaces that can attach such a volume. A label such as gVisor keeps its small first letter."""
    text = workspaces_of_family(volume_family)
    return text[0].upper() + text[1:] if text[1].islower() else text
