"""States, sizes and isolation, in the words that every page uses."""

from django import template
from django.utils.html import format_html

from workspaces.lifecycle.states import PASSING
from workspaces.models import Attachment, Volume
from workspaces.pages import fields

register = template.Library()
register.filter(fields.mebibytes)
register.filter(fields.idle_timeout)

_PASSING = {*PASSING, *Volume.PASSING, Attachment.State.ATTACHING, Attachment.State.DETACHING}
_ISOLATIONS = {
    "kvm": ("MicroVM", "A kernel of its own, on hardware virtualisation."),
    "gvisor": ("gVisor", "A kernel of its own, in user space."),
    "emulated": ("Emulated microVM", "Slow, and QEMU does not count emulation as a security boundary."),
    "container": ("Container", "Shares the host's kernel. For code that you trust."),
}


@register.filter
def state_badge(state: str) -> str:
    tone = "passing" if state in _PASSING else state
    return format_html('<span class="badge state {}">{}</span>', tone, state.capitalize())


@register.filter
def isolation_name(isolation: str) -> str:
    return _ISOLATIONS[isolation][0]


@register.filter
def isolation_meaning(isolation: str) -> str:
    return _ISOLATIONS[isolation][1]
