"""Bodies and replies of the accounts API."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from ninja import Schema
from pydantic import AwareDatetime, Field, StringConstraints

from accounts.callers import Caller
from accounts.scopes import SCOPES, TOOLS, Role, Scope, Tool
from common.api import Input

Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")
]


class TeamIn(Input):
    name: Name


class TeamOut(Schema):
    id: UUID
    name: str


class UserOut(Schema):
    id: UUID
    email: str


class MemberPatch(Input):
    role: Role


class MemberOut(Schema):
    user: UserOut
    role: Role
    created_at: datetime


class InvitationIn(Input):
    email: str = Field(max_length=254, examples=["colleague@example.com"])
    role: Role = Role.MEMBER


class InvitationOut(Schema):
    id: UUID
    email: str
    role: Role
    expires_at: datetime


class NewInvitation(InvitationOut):
    url: str = Field(description="Shown only here")
    emailed: bool


class KeyIn(Input):
    name: Name
    scopes: list[Scope] | None = Field(None, max_length=len(SCOPES), description="By default read, use and write")
    expires_at: AwareDatetime | None = Field(None, description="By default when the calling key expires, if it does")
    workspace_id: UUID | None = Field(None, description="Limits the key to this workspace")
    tools: list[Tool] = Field([], max_length=len(TOOLS), description="Limits the key to these MCP tools, and to MCP")


class KeyOut(Schema):
    id: UUID
    name: str
    prefix: str
    user: UserOut
    scopes: list[Scope]
    workspace_id: UUID | None
    tools: list[str]
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None


class NewKey(KeyOut):
    token: str = Field(description="Shown only here")


class Me(Schema):
    user: UserOut
    team: TeamOut
    role: Role
    scopes: list[Scope]
    is_admin: bool
    key: KeyOut

    @staticmethod
    def resolve_scopes(caller: Caller) -> list[Scope]:
        return [scope for scope in SCOPES if scope in caller.scopes]


class AuditOut(Schema):
    created_at: datetime
    actor: str
    key_id: UUID | None
    action: str
    target: str
    details: dict
