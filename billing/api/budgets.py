"""A team's budgets. A Roost admin can also reach those of other teams."""

from typing import Any
from uuid import UUID

from ninja import Query, Router, Status

from accounts.callers import ApiRequest, Caller
from billing import budgets, reports, schemas
from billing.models import Budget
from common.api import Page, Paging, page
from common.lookup import found

router = Router()


def _find(caller: Caller, budget_id: UUID) -> Budget:
    return found(Budget.objects if caller.is_admin else budgets.visible(caller), "budget", pk=budget_id)


@router.get("/budgets", response=Page[schemas.BudgetOut])
def list_budgets(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    listed = page(budgets.visible(request.auth), paging)
    return listed | {"items": reports.budgets_for(request.auth, listed["items"])}


@router.post("/budgets", response={201: schemas.BudgetOut})
def create_budget(request: ApiRequest, body: schemas.BudgetIn) -> Status[dict[str, Any]]:
    """Create a monthly budget for the team or one of its keys. Needs the scope `manage`."""
    budget = budgets.create(request.auth, request.auth.team, **body.model_dump())
    return Status(201, *reports.budgets_for(request.auth, [budget]))


@router.get("/budgets/{budget_id}", response=schemas.BudgetOut)
def get_budget(request: ApiRequest, budget_id: UUID) -> dict[str, Any]:
    return reports.budgets_for(request.auth, [_find(request.auth, budget_id)])[0]


@router.patch("/budgets/{budget_id}", response=schemas.BudgetOut)
def change_budget(request: ApiRequest, budget_id: UUID, body: schemas.BudgetPatch) -> dict[str, Any]:
    """Change a budget. Raising a spent budget lifts its cap at once."""
    budget = budgets.change(request.auth, _find(request.auth, budget_id), **body.model_dump(exclude_unset=True))
    return reports.budgets_for(request.auth, [budget])[0]


@router.delete("/budgets/{budget_id}", response={204: None})
def delete_budget(request: ApiRequest, budget_id: UUID) -> Status[None]:
    budgets.delete(request.auth, _find(request.auth, budget_id))
    return Status(204, None)


@router.get("/budgets/{budget_id}/alerts", response=Page[schemas.AlertOut])
def list_alerts(request: ApiRequest, budget_id: UUID, paging: Query[Paging]) -> dict[str, Any]:
    """List each threshold that the budget has crossed, and how the alert's delivery went."""
    return page(_find(request.auth, budget_id).alerts.all(), paging)
