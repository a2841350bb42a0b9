"""Dollars, and the amounts that they pay for, in templates."""

from decimal import Decimal

from django import template

from billing import money

register = template.Library()


@register.filter
def dollars(amount: Decimal | str) -> str:
    return money.dollars(Decimal(amount))


@register.filter
def price(amount: Decimal | str) -> str:
    """Write a price with every decimal place that it has, and at least cents."""
    whole, _, fraction = money.plain(Decimal(amount)).partition(".")
    return f"${whole}.{fraction:0<2}"


@register.filter
def hours(seconds: int) -> str:
    return f"{seconds / 3600:,.2f}"
