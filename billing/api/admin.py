"""The admin panel's billing and accounts pages, as REST. Every route needs the scope `admin`."""

from typing import Any, TypeVar
from uuid import UUID

from django.db.models import Model, QuerySet
from ninja import Query, Router, Status

from accounts import users
from accounts.callers import ApiRequest
from accounts.models import AuditEntry, Team, User
from billing import budgets, invoices, plans, rates, reports, schemas
from billing.models import Account, Budget, Credit, Invoice, IsolationPolicy, Plan, Rate
from common.api import Page, Paging, Text, page
from common.errors import Conflict
from common.lookup import found

router = Router()

M = TypeVar("M", bound=Model)


def every(request: ApiRequest, model: type[M], **filters: Any) -> QuerySet[M]:
    """Require an admin, and return the rows of all teams, narrowed by the filters that are not None."""
    request.auth.require("admin")
    return model._default_manager.filter(**{name: value for name, value in filters.items() if value is not None})


@router.get("/teams", response=Page[schemas.AdminTeamOut])
def list_teams(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    return page(every(request, Team).select_related("account__plan"), paging)


@router.get("/teams/{team_id}/limits", response=schemas.LimitsOut)
def get_team_limits(request: ApiRequest, team_id: UUID) -> dict[str, Any]:
    return reports.limits_of(found(every(request, Account), "team", pk=team_id))


@router.patch("/teams/{team_id}/limits", response=schemas.LimitsOut)
def change_team_limits(request: ApiRequest, team_id: UUID, body: schemas.LimitsPatch) -> dict[str, Any]:
    """Change a team's plan or limits.

    Null lifts a limit. A limit below present use stops nothing; it refuses more until use has fallen.
    """
    return reports.limits_of(plans.set_limits(request.auth, team_id, **body.model_dump(exclude_unset=True)))


@router.post("/teams/{team_id}/budgets", response={201: schemas.BudgetOut})
def create_team_budget(request: ApiRequest, team_id: UUID, body: schemas.BudgetIn) -> Status[dict[str, Any]]:
    """Create a budget for a team. The budget is locked unless the body says otherwise."""
    team = found(every(request, Team), "team", pk=team_id)
    values: dict[str, Any] = body.model_dump() | {"locked": True} | body.model_dump(exclude_unset=True)
    return Status(201, *reports.budgets_for(request.auth, [budgets.create(request.auth, team, **values)]))


@router.get("/budgets", response=Page[schemas.BudgetOut])
def list_all_budgets(request: ApiRequest, paging: Query[Paging], team: UUID | None = None) -> dict[str, Any]:
    listed = page(every(request, Budget, team=team).select_related("team", "key"), paging)
    return listed | {"items": reports.budgets_for(request.auth, listed["items"])}


@router.get("/users", response=Page[schemas.AdminUserOut])
def list_users(request: ApiRequest, paging: Query[Paging], team: UUID | None = None) -> dict[str, Any]:
    return page(every(request, User, memberships__team=team), paging)


@router.patch("/users/{user_id}", response=schemas.AdminUserOut)
def change_user(request: ApiRequest, user_id: UUID, body: schemas.UserPatch) -> User:
    return users.change(request.auth, user_id, **body.model_dump())


@router.get("/plans", response=Page[schemas.PlanOut])
def list_plans(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    return page(every(request, Plan), paging)


@router.post("/plans", response={201: schemas.PlanOut})
def create_plan(request: ApiRequest, body: schemas.PlanIn) -> Status[Plan]:
    return Status(201, plans.save(request.auth, None, **body.model_dump()))


@router.patch("/plans/{plan_id}", response=schemas.PlanOut)
def change_plan(request: ApiRequest, plan_id: int, body: schemas.PlanPatch) -> Plan:
    return plans.save(request.auth, plan_id, **body.model_dump(exclude_unset=True))


@router.delete("/plans/{plan_id}", response={204: None})
def delete_plan(request: ApiRequest, plan_id: int) -> Status[None]:
    plans.delete(request.auth, plan_id)
    return Status(204, None)


@router.post("/rates", response={201: schemas.RateOut})
def schedule_rate(request: ApiRequest, body: schemas.RateIn) -> Status[Rate]:
    return Status(201, rates.schedule(request.auth, **body.model_dump()))


@router.delete("/rates/{rate_id}", response={204: None})
def cancel_rate(request: ApiRequest, rate_id: int) -> Status[None]:
    """Cancel a rate that has not come into force yet."""
    rates.cancel(request.auth, found(every(request, Rate), "rate", pk=rate_id))
    return Status(204, None)


@router.get("/invoices", response=Page[schemas.InvoiceOut])
def list_all_invoices(request: ApiRequest, paging: Query[Paging], team: UUID | None = None) -> dict[str, Any]:
    return page(every(request, Invoice, team=team), paging, by="serial")


@router.post("/invoices/close", response=Page[schemas.InvoiceOut])
def close_month(request: ApiRequest, body: schemas.CloseIn = schemas.CloseIn()) -> dict[str, Any]:  # noqa: B008
    """Close a month now, as Roost does by itself an hour after the month ends. Answers with the new invoices only."""
    return {"items": invoices.close(request.auth, body.month)}


@router.patch("/invoices/{invoice_id}", response=schemas.InvoiceOut)
def mark_invoice(request: ApiRequest, invoice_id: UUID, body: schemas.InvoicePatch) -> Invoice:
    """Mark an invoice paid or unpaid. Nothing else in it can change."""
    invoice = found(every(request, Invoice), "invoice", pk=invoice_id)
    if body.model_extra:
        raise Conflict(invoices.FROZEN, code="invoice_closed")
    return invoice if body.paid is None else invoices.mark_paid(request.auth, invoice, body.paid)


@router.get("/credits", response=Page[schemas.CreditOut])
def list_all_credits(request: ApiRequest, paging: Query[Paging], team: UUID | None = None) -> dict[str, Any]:
    return page(every(request, Credit, team=team), paging)


@router.post("/credits", response={201: schemas.CreditOut})
def add_credit(request: ApiRequest, body: schemas.CreditIn) -> Status[Credit]:
    """Give a team a credit, which comes off its next invoices."""
    team = found(every(request, Team), "team", pk=body.team_id)
    invoice = invoices.find(request.auth, body.invoice_id) if body.invoice_id else None
    return Status(201, invoices.add_credit(request.auth, team, body.amount, body.reason, invoice))


@router.get("/isolation-policy", response=schemas.IsolationRules)
def get_isolation_policy(request: ApiRequest) -> dict[str, Any]:
    return {"forbidden": every(request, IsolationPolicy).get().forbidden}


@router.put("/isolation-policy", response=schemas.IsolationRules)
def set_isolation_policy(request: ApiRequest, body: schemas.IsolationRules) -> dict[str, Any]:
    return {"forbidden": plans.forbid_isolations(request.auth, body.forbidden).forbidden}


@router.get("/audit", response=Page[schemas.AdminAuditOut])
def list_all_audit_entries(
    request: ApiRequest,
    paging: Query[Paging],
    team: UUID | None = None,
    actor: Text | None = None,
    action: Text | None = None,
) -> dict[str, Any]:
    return page(every(request, AuditEntry, team=team, actor__iexact=actor, action=action), paging)
