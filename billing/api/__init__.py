"""REST for usage, budgets and invoices, and for administering them."""

from ninja import Router

from billing.api import admin, budgets, invoices, usage

router = Router()
router.add_router("", usage.router, tags=["usage"])
router.add_router("", budgets.router, tags=["budgets"])
router.add_router("", invoices.router, tags=["invoices"])
router.add_router("/admin", admin.router, tags=["admin"])
