"""Rounding and writing amounts of dollars."""

from decimal import ROUND_HALF_UP, Decimal


def rounded(amount: Decimal, places: int = 2) -> Decimal:
    return amount.quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP)


def plain(number: Decimal) -> str:
    """With no exponent and no trailing zeros."""
    return f"{number.normalize():f}"


def dollars(amount: Decimal) -> str:
    """For people: cents, or up to six places where cents would hide the amount."""
    sign, size = "-" if amount < 0 else "", abs(amount)
    for places in (2, 4, 6):
        shown = rounded(size, places)
        if shown == size or size >= Decimal(10) ** (2 - places):
            break
    return f"{sign}${shown:,f}"
