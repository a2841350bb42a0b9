"""Invoices and usage as files."""

import csv
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from billing.models import Invoice
from billing.money import rounded
from billing.schemas import InvoiceOut
from billing.usage import Tally


def invoice_json(invoice: Invoice) -> HttpResponse:
    response = _attachment(f"{invoice.number}.json", "application/json")
    response.write(InvoiceOut.from_orm(invoice).model_dump_json(indent=2))
    return response


def invoice_csv(invoice: Invoice) -> HttpResponse:
    """Export an invoice's lines as CSV. There is no row for the total, so that the amount column adds up to it."""
    columns = ["invoice", "team", "month", "kind", "description", "quantity", "unit", "price", "amount"]
    head = {"invoice": invoice.number, "team": invoice.team_name, "month": f"{invoice.month:%Y-%m}"}
    rows = (
        head | line | {name: Decimal(line[name]) for name in ("quantity", "price", "amount") if name in line}
        for line in invoice.lines
    )
    return _csv(f"{invoice.number}.csv", columns, rows)


def usage_csv(by: str, tallies: Iterable[Tally]) -> HttpResponse:
    rows = ({"id": tally.id, "name": tally.name, **figures(tally)} for tally in tallies)
    return _csv(f"usage-by-{by}.csv", ["id", "name", *Tally().figures], rows)


def figures(tally: Tally) -> dict[str, Any]:
    """Return a tally's figures, rounded to nine places: enough to show one second of one GiB of disk."""
    return {name: rounded(value, 9) if isinstance(value, Decimal) else value for name, value in tally.figures.items()}


def _csv(filename: str, columns: list[str], rows: Iterable[dict[str, Any]]) -> HttpResponse:
    response = _attachment(filename, "text/csv; charset=utf-8")
    writer = csv.writer(response)
    writer.writerow(columns)
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return response


def _cell(value: Any) -> Any:
    """Format a value for CSV. A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return f"{value:f}" if isinstance(value, Decimal) else value


def _attachment(filename: str, content_type: str) -> HttpResponse:
    return HttpResponse(
        content_type=content_type, headers={"Content-Disposition": content_disposition_header(True, filename)}
    )
