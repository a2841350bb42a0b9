"""Who is asking, for which team, and what they may do."""

from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from django.contrib.sessions.backends.base import SessionBase
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest
from django.utils import timezone

from accounts import tokens
from accounts.models import ApiKey, Membership, Team, User
from accounts.scopes import GRANTED, MEANINGS, Scope
from common import clients
from common.errors import Forbidden, NotFound, Unauthenticated
from common.prepared import Prepared

SESSION_TEAM = "team_id"
LAST_USED_PRECISION = timedelta(minutes=1)


@dataclass(frozen=True)
class Caller:
    user: User
    team: Team
    role: str
    key: ApiKey | None = None
    session_key: str | None = field(default=None, repr=False)

    @property
    def scopes(self) -> frozenset[Scope]:
        """What the caller may do. A key never does more than its user may do today."""
        granted: set[Scope] = {*GRANTED[self.role], "admin"} if self.user.is_staff else {*GRANTED[self.role]}
        return frozenset(scope for scope in granted if self.key is None or scope in self.key.scopes)

    @property
    def workspace_id(self) -> UUID | None:
        return self.key.workspace_id if self.key else None

    @property
    def is_admin(self) -> bool:
        return "admin" in self.scopes

    def require(self, scope: Scope, workspace_id: UUID | str | None = None) -> None:
        """Refuse unless the caller has `scope`, on that workspace or, with no id, on the whole team."""
        if self.workspace_id and workspace_id is None:
            raise Forbidden(f"This key is limited to workspace {self.workspace_id}. Use a key for the whole team.")
        if self.workspace_id and str(workspace_id) != str(self.workspace_id):
            raise NotFound(f"This key is limited to workspace {self.workspace_id}.")
        if scope in self.scopes:
            return
        if scope == "admin" and not self.user.is_staff:
            raise Forbidden("Only a Roost admin can do this.")
        if scope != "admin" and scope not in GRANTED[self.role]:
            raise Forbidden(f"A {self.role} cannot {MEANINGS[scope]}. Ask an owner of the team.")
        raise Forbidden(f"This key lacks the scope '{scope}', which it needs to {MEANINGS[scope]}.")


class ApiRequest(HttpRequest):
    auth: Caller


def from_token(token: str, *, for_tools: bool = False) -> Caller:
    """Return the caller whose API key this is.

    A key that is limited to some MCP tools is refused elsewhere, or its holder could go round the limit.
    """
    caller = _with_key(_key_with_digest.first(tokens.digest(token)))
    if caller.key and caller.key.tools and not for_tools:
        raise Forbidden("This key is limited to some MCP tools, so it works only at /mcp.", code="tools_only")
    return caller


def from_key(key_id: UUID) -> Caller:
    """Return the caller for a credential that was derived from this key and has been checked already."""
    return _with_key(_keys().filter(pk=key_id).first())


def _keys() -> QuerySet[ApiKey]:
    role = Membership.objects.filter(team=OuterRef("team"), user=OuterRef("user")).values("role")
    return ApiKey.objects.select_related("user", "team").annotate(role=Subquery(role))


@Prepared
def _key_with_digest(digest: str) -> QuerySet[ApiKey]:
    return _keys().filter(digest=digest)


def _with_key(key: ApiKey | None) -> Caller:
    """Return the caller for a key that is still valid, and record its use at most once a minute."""
    if key is None:
        raise Unauthenticated("This API key is not known here. Create one on the dashboard's API keys page.")
    role = vars(key)["role"]
    if reason := why_key_ended(key) or why_user_left(key.user, role):
        raise Unauthenticated(reason)
    now = timezone.now()
    if key.last_used_at is None or now - key.last_used_at > LAST_USED_PRECISION:
        ApiKey.objects.filter(pk=key.pk).update(last_used_at=now)
    clients.identify(key.team_id)
    return Caller(key.user, key.team, role, key)


def from_session(user: User, session: SessionBase, team_id: UUID | None = None) -> Caller:
    """A signed-in user in `team_id` if they belong to it, else in the team that they last chose, else their first."""
    memberships = {str(row.team_id): row for row in user.memberships.select_related("team").order_by("created_at")}
    if not memberships:
        raise Forbidden("You are not in any team. Ask a team's owner for an invitation.", code="no_team")
    choices = (str(team_id), session.get(SESSION_TEAM), *memberships)
    membership = next(memberships[choice] for choice in choices if choice in memberships)
    clients.identify(membership.team_id)
    return Caller(user, membership.team, membership.role, session_key=session.session_key)


def why_key_ended(key: ApiKey) -> str | None:
    if key.revoked_at:
        return "This API key was revoked."
    if key.expired:
        return "This API key has expired."
    return None


def why_user_left(user: User, role: str | None) -> str | None:
    if not user.is_active:
        return "This account was deactivated."
    if role is None:
        return "You are no longer in this team."
    return None
