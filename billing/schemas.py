"""Bodies and replies of the billing API. The pages and the admin panel hold their forms to the same rules."""

from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

from ninja import Schema
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, StringConstraints

from accounts.schemas import AuditOut, Name, TeamOut, UserOut
from billing import limits
from billing.models import Rate, Resource
from billing.models.plans import ISOLATIONS, NETWORK_MODES, RUNTIMES
from billing.money import plain
from billing.rates import UNITS
from common.api import Input
from machines.runtimes.table import WEAK_ISOLATIONS


def _in_utc(moment: datetime) -> datetime:
    if not 2000 <= moment.year < 3000:
        raise ValueError("the year must be from 2000 to 2999")
    return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).replace(microsecond=0)


def _month(value: Any) -> date:
    try:
        return value if isinstance(value, date) else _in_utc(datetime.strptime(value, "%Y-%m")).date()
    except (TypeError, ValueError):
        raise ValueError("give a month such as 2026-01") from None


Moment = Annotated[datetime, AfterValidator(_in_utc)]
Month = Annotated[
    date,
    BeforeValidator(_month, json_schema_input_type=str),
    PlainSerializer(lambda month: f"{month:%Y-%m}", return_type=str, when_used="json"),
]
Exact = Annotated[Decimal, PlainSerializer(plain, return_type=str)]
Count = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
Positive = Annotated[int, Field(ge=1, lt=2**31, strict=True)]
Runtime = Literal[RUNTIMES]  # type: ignore[valid-type]
NetworkMode = Literal[NETWORK_MODES]  # type: ignore[valid-type]
Isolation = Literal[tuple(ISOLATIONS)]  # type: ignore[valid-type]
WeakIsolation = Literal[WEAK_ISOLATIONS]  # type: ignore[valid-type]
LimitName = Literal[limits.NAMES]  # type: ignore[valid-type]
PlanName = Annotated[Name, Field(max_length=60)]


class LimitValues(Input):
    """A set of limits. Null means no limit."""

    running_workspaces: Count | None = None
    workspaces: Count | None = None
    vcpu: Count | None = None
    memory_mib: Count | None = None
    disk_gib: Count | None = None
    volumes: Count | None = None
    volume_gib: Count | None = None
    snapshots: Count | None = None
    images: Count | None = None
    upload_mib: Count | None = None
    max_run_s: Positive | None = None
    requests_per_minute: Positive | None = None
    runtimes: list[Runtime] | None = Field(None, max_length=len(RUNTIMES))
    weak_isolations: list[WeakIsolation] = Field(
        [], max_length=len(WEAK_ISOLATIONS), description="Allow these only to teams whose code you trust"
    )
    network_mode: Annotated[NetworkMode, BeforeValidator(lambda mode: "public" if mode is None else mode)] = "public"


class LimitsPatch(LimitValues):
    """Changes to a team's limits. A limit that is left out stays as it is."""

    plan: PlanName | None = Field(None, description="The name of a plan to move the team to")
    inherit: list[LimitName] = Field([], max_length=len(limits.NAMES), description="Limits to take from the plan again")


class LimitsOut(LimitValues):
    plan: str
    overridden: list[str] = Field(description="The limits that are the team's own, not its plan's")
    in_use: dict[str, int]
    exceeded: list[str] = Field(description="The limits that are below present use")


class PlanPatch(LimitValues):
    name: PlanName = ""
    is_default: bool = False


class PlanIn(PlanPatch):
    name: PlanName


class PlanOut(Schema, PlanIn):
    id: int


class IsolationRules(Input):
    forbidden: list[Isolation] = Field(max_length=len(ISOLATIONS))  # type: ignore[valid-type]


class Figures(Schema):
    """Amounts used, and their costs. Costs are in dollars, before the rounding of an invoice."""

    vcpu_seconds: int
    memory_mib_seconds: int
    storage_gib_seconds: int
    cpu_cost: float
    memory_cost: float
    storage_cost: float
    cost: float
    saved: float = Field(description="What the time spent suspended would have cost")


class UsageOut(Figures):
    start: datetime
    end: datetime


class GroupOut(Figures):
    id: str | None
    name: str


class IntervalOut(Schema):
    kind: str
    subject_id: UUID
    name: str
    labels: dict[str, str]
    user_id: UUID | None
    key_id: UUID | None
    started_at: datetime
    ended_at: datetime | None
    vcpu: int
    memory_mib: int
    storage_gib: int


class RateIn(Input):
    resource: Resource
    price: Decimal = Field(max_digits=14, decimal_places=8, description="Dollars per vCPU-hour, GiB-hour or GB-month")
    starts_at: Moment | None = Field(None, description="By default the next second")


class RateOut(Schema):
    id: int
    resource: Resource
    price: Exact
    unit: str
    starts_at: datetime

    @staticmethod
    def resolve_unit(rate: Rate) -> str:
        return UNITS[rate.resource].name


Allowance = Annotated[Decimal, Field(ge=0, max_digits=15, decimal_places=6, description="Dollars a month")]


class BudgetPatch(Input):
    amount: Allowance = Decimal(0)
    alert_percents: list[Annotated[int, Field(ge=1, le=100)]] = Field([50, 80], max_length=10)
    grace_s: int = Field(900, ge=0, le=7 * 24 * 3600, description="From the cap until running work is suspended")
    webhook_url: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)] = ""
    locked: bool = Field(False, description="Only a Roost admin can set this, or change such a budget")


class BudgetIn(BudgetPatch):
    amount: Allowance
    key_id: UUID | None = Field(None, description="By default the budget is the whole team's")


class BudgetOut(Schema):
    id: UUID
    team_id: UUID
    key_id: UUID | None
    amount: Exact
    spent: Exact
    state: Literal["ok", "grace", "capped"]
    suspends_at: datetime | None
    alert_percents: list[int]
    grace_s: int
    locked: bool
    webhook_url: str | None = Field(description="Null unless the caller may change the budget")
    webhook_secret: str | None = Field(description="Null unless the caller may change the budget")


class AlertOut(Schema):
    id: UUID
    month: Month
    percent: int
    amount: Exact
    spent: Exact
    emailed_at: datetime | None
    posted_at: datetime | None
    attempts: int
    due_at: datetime | None = Field(description="When delivery is next tried")
    error: str
    created_at: datetime


class Line(Schema):
    kind: str
    description: str
    metered: int | None = Field(None, description="vCPU-seconds, MiB-seconds or GiB-seconds")
    quantity: str | None = None
    unit: str | None = None
    price: str | None = None
    amount: str


class InvoiceOut(Schema):
    id: UUID
    number: str
    format_version: int
    issuer: str
    team_id: UUID
    team_name: str
    month: Month
    currency: str = "USD"
    lines: list[Line]
    total: Decimal
    status: Literal["due", "paid", "settled"]
    closed_at: datetime
    paid_at: datetime | None


class InvoicePatch(Input, extra="allow"):
    """Sets the paid mark. Any other field is refused with an error that says what to do instead."""

    paid: bool | None = None


class CloseIn(Input):
    month: Month | None = Field(None, description="By default last month")


class CreditIn(Input):
    team_id: UUID
    amount: Decimal = Field(max_digits=11, decimal_places=2)
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]
    invoice_id: UUID | None = Field(None, description="The invoice that it corrects")


class CreditOut(Schema):
    id: UUID
    team_id: UUID
    invoice_id: UUID | None
    amount: Decimal
    reason: str
    created_at: datetime


class AdminTeamOut(TeamOut):
    plan: str = Field(validation_alias="account.plan.name")
    created_at: datetime


class AdminUserOut(UserOut):
    is_active: bool
    is_admin: bool = Field(validation_alias="is_staff")
    created_at: datetime


class UserPatch(Input):
    is_active: bool | None = None
    is_admin: bool | None = None


class AdminAuditOut(AuditOut):
    team_id: UUID | None
