"""The limits in force for a team: its plan's, except where an admin has overridden them."""

from dataclasses import dataclass, fields
from uuid import UUID

from billing.models import Account, IsolationPolicy, Plan
from common.prepared import Prepared
from machines.runtimes.table import WEAK_ISOLATIONS


@dataclass(frozen=True)
class Limits:
    """The limits that apply to one team. None means no limit."""

    running_workspaces: int | None
    workspaces: int | None
    vcpu: int | None
    memory_mib: int | None
    disk_gib: int | None
    volumes: int | None
    volume_gib: int | None
    snapshots: int | None
    images: int | None
    upload_mib: int | None
    max_run_s: int | None
    requests_per_minute: int | None
    runtimes: list[str] | None
    weak_isolations: list[str]
    """Those that new workspaces and builds may have. Workspaces that exist keep theirs."""
    network_mode: str
    """The default mode, and the most open one allowed."""

    def allows_runtime(self, runtime: str) -> bool:
        return self.runtimes is None or runtime in self.runtimes

    def allows_isolation(self, isolation: str) -> bool:
        return isolation not in WEAK_ISOLATIONS or isolation in self.weak_isolations


NAMES = tuple(part.name for part in fields(Limits))


def label(name: str) -> str:
    return str(Plan._meta.get_field(name).verbose_name)  # type: ignore[union-attr]


def title(name: str) -> str:
    words = label(name)
    return words if words.startswith("vCPU") else words[0].upper() + words[1:]


_account = Prepared(lambda team_id: Account.objects.select_related("plan").filter(pk=team_id))
_isolation_policy = Prepared(lambda: IsolationPolicy.objects.all())


def account_of(team_id: UUID) -> Account:
    return _account.get(team_id)


def in_force(account: Account) -> Limits:
    return Limits(**{name: account.overrides.get(name, getattr(account.plan, name)) for name in NAMES})


def of(team_id: UUID) -> Limits:
    return in_force(account_of(team_id))


def forbidden_isolations() -> set[str]:
    return set(_isolation_policy.get().forbidden)
