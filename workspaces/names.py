"""Names are unique in a team, in any letter case. Call these under the team's lock."""

from common.errors import Conflict, NotFound
from workspaces import access
from workspaces.models.owned import Owned
from workspaces.models.workspaces import PRESENT


def give(row: Owned, name: str | None) -> None:
    """Name a workspace or volume, and refuse a name that is taken. With no name, make one from the row's id."""
    if name is None:
        row.name = f"{row.kind}-{row.id.hex[:10]}"
        return
    others = type(row)._default_manager.filter(PRESENT, team_id=row.team_id).exclude(pk=row.pk)
    try:
        access.named(others, row.kind, name)
    except NotFound:
        row.name = name
    else:
        raise Conflict(f"name: your team already has a {row.kind} named {name!r}. Choose another.", code="name_taken")
