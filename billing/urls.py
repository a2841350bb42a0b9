from django.urls import path

from billing.pages import budgets, invoices, usage

app_name = "billing"

urlpatterns = [
    path("usage/", usage.index, name="usage"),
    path("usage/export/", usage.export, name="export_usage"),
    path("usage/limits/", usage.limits_and_prices, name="limits"),
    path("usage/budgets/", budgets.index, name="budgets"),
    path("usage/budgets/<uuid:budget_id>/", budgets.detail, name="budget"),
    path("usage/budgets/<uuid:budget_id>/delete/", budgets.delete, name="delete_budget"),
    path("invoices/", invoices.index, name="invoices"),
    path("invoices/<uuid:invoice_id>/", invoices.detail, name="invoice"),
    path("invoices/<uuid:invoice_id>/csv/", invoices.as_csv, name="invoice_csv"),
    path("invoices/<uuid:invoice_id>/json/", invoices.as_json, name="invoice_json"),
]
