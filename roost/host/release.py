"""What two hosts must agree on."""

import hashlib
from functools import cache

from machines.layout import FORMAT
from roost.host.programs import CODE

_APPS = ("accounts", "billing", "gateways", "networking", "previews", "terminals", "workspaces")


@cache
def version() -> str:
    """The format of stored files and a digest of the database's tables. Releases that change neither work together."""
    migrations = sorted(
        str(path.relative_to(CODE)) for app in _APPS for path in (CODE / app).glob("**/migrations/0*.py")
    )
    return f"{FORMAT}-{hashlib.sha256(' '.join(migrations).encode()).hexdigest()[:8]}"
