"""Invoices, to read, print and download."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from accounts.pages.access import PageRequest, team_page
from billing import exports, invoices, periods


@team_page
def index(request: PageRequest) -> HttpResponse:
    team = request.caller.team
    context = {
        "invoices": invoices.visible(request.caller),
        "credits": team.credits.select_related("invoice"),
        "credit_left": invoices.credit_left(team),
        "next_month": periods.next_month(periods.this_month()),
    }
    return render(request, "billing/invoices.html", context)


@team_page
def detail(request: PageRequest, invoice_id: UUID) -> HttpResponse:
    return render(request, "billing/invoice.html", {"invoice": invoices.find(request.caller, invoice_id)})


@team_page
def as_csv(request: PageRequest, invoice_id: UUID) -> HttpResponse:
    return exports.invoice_csv(invoices.find(request.caller, invoice_id))


@team_page
def as_json(request: PageRequest, invoice_id: UUID) -> HttpResponse:
    return exports.invoice_json(invoices.find(request.caller, invoice_id))
