"""A team's invoices and credits."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse
from ninja import Query, Router

from accounts.callers import ApiRequest
from billing import exports, invoices, schemas
from billing.models import Invoice
from common.api import Page, Paging, page

router = Router()


@router.get("/invoices", response=Page[schemas.InvoiceOut])
def list_invoices(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    return page(invoices.visible(request.auth), paging, by="serial")


@router.get("/invoices/{invoice_id}", response=schemas.InvoiceOut)
def get_invoice(request: ApiRequest, invoice_id: UUID) -> Invoice:
    return invoices.find(request.auth, invoice_id)


@router.get("/invoices/{invoice_id}/csv")
def export_invoice(request: ApiRequest, invoice_id: UUID) -> HttpResponse:
    return exports.invoice_csv(invoices.find(request.auth, invoice_id))


@router.get("/credits", response=Page[schemas.CreditOut])
def list_credits(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    request.auth.require("read")
    return page(request.auth.team.credits.all(), paging)
