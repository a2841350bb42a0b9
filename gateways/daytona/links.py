"""Daytona's previews on Roost's links.

Its users append paths to a preview's URL, so a signed one carries its credential in the host name, not in the query.
"""

import re
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from django.utils.crypto import constant_time_compare, salted_hmac

from accounts.callers import Caller
from common.db import db
from common.errors import NotFound
from common.streams import Scope
from gateways.daytona import sandboxes
from previews import origins, passes
from previews.models import Pass
from previews.schemas import PreviewIn
from previews.visits import TOKEN_HEADER
from workspaces.models import Workspace

LASTING = timedelta(days=30)
_SIGNED_LABEL = re.compile(r"[0-9]{1,5}-([0-9a-f]{56})")
_DAYTONA_HEADER = b"x-daytona-preview-token"


def lasting(caller: Caller, workspace: Workspace, port: int) -> Pass:
    """Return a long-lived link to a port. Asking again gives the same one, while it has half its life left."""
    sandbox = sandboxes.stored(workspace)
    link = sandbox.links.filter(port=port, key=caller.key, expires_at__gt=timezone.now() + LASTING / 2).first()
    if link is None:
        link = passes.share(caller, workspace, PreviewIn(port=port, expires_in_s=int(LASTING.total_seconds())))
        sandbox.links.add(link)
    return link


@transaction.atomic
def set_public(caller: Caller, workspace: Workspace, public: bool) -> None:
    if sandboxes.of(workspace).public and not public:
        for link in sandboxes.of(workspace).links.filter(expires_at__gt=timezone.now()):
            passes.revoke(caller, workspace, link.id)
    sandboxes.stored(workspace, public=public)


def token_of(link_id: UUID) -> str:
    return link_id.hex + salted_hmac("daytona.preview", link_id.hex, algorithm="sha256").hexdigest()[:24]


def id_of(token: str) -> UUID:
    if _SIGNED_LABEL.fullmatch(f"0-{token}") and constant_time_compare(token, token_of(UUID(token[:32]))):
        return UUID(token[:32])
    raise NotFound("There is no such link.")


def signed_url(link: Pass) -> str:
    return settings.ROOST_PREVIEW_URL.replace("*", f"{link.port}-{token_of(link.id)}")


async def translated(scope: Scope) -> Scope:
    """Rewrite Daytona's credentials in a request to a preview into the form that Roost's proxy takes."""
    ours = TOKEN_HEADER.encode()
    headers = [(ours if name == _DAYTONA_HEADER else name, value) for name, value in scope["headers"]]
    label = dict(headers).get(b"host", b"").decode("latin-1").lower().partition(".")[0]
    if (signed := _SIGNED_LABEL.fullmatch(label)) and (link := await db(_link, signed[1])):
        host = origins.Address(link.workspace_id, link.port).origin.partition("://")[2]
        headers = [(name, value) for name, value in headers if name not in (b"host", ours)]
        headers += [(b"host", host.encode()), (ours, passes.token_of(link).encode())]
    return scope | {"headers": headers}


def _link(token: str) -> Pass | None:
    try:
        return Pass.objects.filter(pk=id_of(token)).first()
    except NotFound:
        return None
