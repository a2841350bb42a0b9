"""What a credential may do, and what each role in a team grants."""

from typing import Literal, get_args

from django.db import models

Scope = Literal["read", "use", "write", "manage", "admin"]
SCOPES: tuple[Scope, ...] = get_args(Scope)

MEANINGS: dict[Scope, str] = {
    "read": "see workspaces, volumes and usage, and watch terminals",
    "use": "run commands, and use files, terminals and previews",
    "write": "create, change and delete workspaces and volumes",
    "manage": "manage members, keys, budgets and secrets",
    "admin": "administer this Roost",
}

Tool = Literal[
    "list_workspaces",
    "create_workspace",
    "set_workspace_state",
    "delete_workspace",
    "run_command",
    "check_command",
    "run_code",
    "list_files",
    "search_files",
    "read_file",
    "write_file",
    "edit_file",
    "take_snapshot",
    "list_snapshots",
    "restore_snapshot",
    "fork_workspace",
    "share_port",
]
"""The MCP server's tools, to some of which a key can be limited."""
TOOLS: tuple[Tool, ...] = get_args(Tool)


class Role(models.TextChoices):
    OWNER = "owner"
    MEMBER = "member"
    VIEWER = "viewer"


GRANTED: dict[str, frozenset[Scope]] = {
    Role.OWNER: frozenset({"read", "use", "write", "manage"}),
    Role.MEMBER: frozenset({"read", "use", "write"}),
    Role.VIEWER: frozenset({"read"}),
}
