"""Which requests are E2B's. They are told by a header, or by their name under the previews' wildcard."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from django.conf import settings

from common.streams import Scope
from previews import origins

ENVD_PORT, INTERPRETER_PORT = 49983, 49999

_LABEL = re.compile(r"api|([1-9][0-9]{0,4})-([0-9a-f]{32})")  # a preview's own label has dashes in its id
KEYLESS_PATHS = ("/volumecontent/", "/templates/uploads/")
_NON_E2B_PATHS = ("/api/", "/daytona/", "/mcp")


class Target(NamedTuple):
    """What a request is addressed to. No port means the control plane, and no id means a signed URL."""

    port: int = 0
    sandbox_id: str = ""
    by_name: bool = False

    @property
    def is_user_port(self) -> bool:
        return self.port not in (0, ENVD_PORT, INTERPRETER_PORT)


def domain() -> str:
    return urlsplit(settings.ROOST_PREVIEW_URL).netloc.removeprefix("*.")


def target_of(scope: Scope) -> Target | None:
    headers = dict(scope["headers"])
    host, path = headers.get(b"host", b"").decode("latin-1").lower(), scope["path"]
    if origins.is_preview(host):
        named = _LABEL.fullmatch(host.partition(".")[0])
        return Target(int(named[1] or 0), named[2] or "", by_name=True) if named else None
    if sandbox_id := headers.get(b"e2b-sandbox-id", b"").decode("latin-1"):
        port = headers.get(b"e2b-sandbox-port", b"")[:6]
        return Target(int(port) if port.isdigit() and int(port) else ENVD_PORT, sandbox_id)
    if path == "/files" and b"signature=" in scope["query_string"]:
        return Target(ENVD_PORT)
    if path.startswith(KEYLESS_PATHS) or (b"x-api-key" in headers and not path.startswith(_NON_E2B_PATHS)):
        return Target()
    return None
