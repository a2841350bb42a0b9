"""The meter and the invoices against a sum that visits every second, in fractions, and shares no code with them."""

from collections import Counter
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from math import floor

from django.db import transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from billing import invoices, metering, usage
from billing.models import Rate
from tests.billing import subject_of, utc

REACH_S = 100
MONTH_ENDS = [utc(2024, 1, 1), utc(2024, 3, 1), utc(2025, 3, 1)]
OPENING_PRICES = {"cpu": "0.05", "memory": "0.016", "storage": "0.15"}
UNITS_PER_SECOND = {
    "cpu": Fraction(1, 3600),
    "memory": Fraction(1, 1024 * 3600),
    "storage": Fraction(2**30, 10**9 * 730 * 3600),
}

seconds = st.integers(-REACH_S, REACH_S - 1) | st.integers(-1, 1)
holdings = st.tuples(*(st.just(0) | st.integers(1, most) for most in (256, 2**20, 4096)))
histories = st.lists(st.lists(st.tuples(seconds, holdings), min_size=1, max_size=6), min_size=1, max_size=4)
price_changes = st.dictionaries(
    st.tuples(st.sampled_from(list(OPENING_PRICES)), seconds), st.decimals(0, 5000, places=8), max_size=6
)


def second_by_second(histories, changes):
    """Dollars by whether the month had ended, resource and price."""
    owed, prices = Counter(), {name: Fraction(price) for name, price in OPENING_PRICES.items()}
    holding = [(0, 0, 0)] * len(histories)
    for second in range(-REACH_S, REACH_S):
        prices |= {name: Fraction(price) for (name, at), price in changes.items() if at == second}
        for number, history in enumerate(histories):
            for at, amounts in history:
                if at == second:
                    holding[number] = amounts
            for name, amount in zip(prices, holding[number], strict=True):
                if amount:
                    owed[second >= 0, name, prices[name]] += amount * UNITS_PER_SECOND[name] * prices[name]
    return owed


@settings(max_examples=80, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(MONTH_ENDS), histories, price_changes, st.none() | st.decimals("0.01", 500, places=2))
def test_invoices_match_a_sum_of_every_second(admin, owner, month_end, histories, changes, credit):
    def moment(second):
        return month_end + timedelta(seconds=second)

    with transaction.atomic():
        for (name, second), price in changes.items():
            Rate.objects.create(resource=name, price=price, starts_at=moment(second))
        for history in histories:
            subject = subject_of(owner)
            for second, amounts in [*sorted(history, key=lambda step: step[0]), (REACH_S, (0, 0, 0))]:
                metering.set_usage(subject, *amounts, at=moment(second))
        if credit:
            invoices.add_credit(admin, owner.team, credit, "Goodwill")
        closed = invoices.close(admin, month_end.date())
        query = usage.Query(moment(-REACH_S), moment(REACH_S), owner.team.id)
        charted = [sum(tally.cost for tally in usage.grouped(query, by)) for by in ("day", "workspace", "user")]
        transaction.set_rollback(True)

    owed = second_by_second(histories, changes)
    cents = {line: floor(amount * 100 + Fraction(1, 2)) for line, amount in owed.items()}
    assert cents == {
        (invoice.month == month_end.date(), line["kind"], Fraction(line["price"])): Decimal(line["amount"]) * 100
        for invoice in closed
        for line in invoice.lines
        if line["kind"] != "credit"
    }
    for invoice in closed:
        assert sum(Decimal(line["amount"]) for line in invoice.lines) == invoice.total >= 0
    assert sum(invoice.total for invoice in closed) * 100 == max(sum(cents.values()) - (credit or 0) * 100, 0)
    assert all(abs(Fraction(total) - sum(owed.values())) < 1e-15 for total in charted)
