"""Rounding and writing amounts of dollars."""

from decimal import ROUND_HALF_UP, Decimal


def rounded(amount: Decimal, places: int = 2) -> Decimal:
    return amount.quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP)


def plain(number: Decimal) -> str:
    """Write a number with no exponent and no trailing zeros."""
    return f"{number.normalize():f}"


def dollars(amount: Decimal) -> str:
    """Write an amount for people: in cents, or with up to six places where cents would hide it."""
    sign, size = "-" if amount < 0 else "", abs(amount)
    for places in (2, 4, 6):
        shown = rounded(size, places)
        if shown == size or size >= Decimal(10) ** (2 - places):
            break
    return f"{sign}${shown:,f}"
