"""How long closing a month takes, and how that grows with the number of runs.

sudo .venv/bin/python -m benchmarks.invoices [--runs 100000]
"""

import argparse
import json
import statistics

from tests.support.stack import Stack

REPEATS = 5

MEASURE = """
    import json, time
    from datetime import UTC, datetime
    from decimal import Decimal
    from django.db import connection, transaction
    from accounts import teams
    from accounts.callers import Caller
    from billing import invoices
    from billing.models import Rate
    from tests.billing.runs import insert_runs

    january = datetime(2025, 1, 1, tzinfo=UTC)
    with transaction.atomic():  # never committed, so that beat cannot close the month first
        user, team = teams.create_user_with_team("benchmark@example.com", None, "Benchmark")
        user.is_staff = True
        Rate.objects.create(resource="cpu", price=Decimal("0.000014") * 3600, starts_at=january)
        insert_runs(team, january, {runs})
        connection.cursor().execute("ANALYZE billing_interval")
        times_s = []
        for _ in range({repeats}):
            with transaction.atomic():
                began = time.perf_counter()
                [invoice] = invoices.close(Caller(user, team, "owner"), january.date())
                times_s.append(time.perf_counter() - began)
                transaction.set_rollback(True)
        transaction.set_rollback(True)
    print(json.dumps([times_s, invoice.lines[0]["amount"]]))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000, help="of 30 s at 2 vCPU; a tenth as many is measured too")
    runs = parser.parse_args().runs
    medians_s = []
    with Stack() as stack:
        for count in (runs // 10, runs):
            times_s, cpu_dollars = json.loads(stack.python(MEASURE.format(runs=count, repeats=REPEATS)))
            medians_s.append(statistics.median(times_s))
            print(
                f"{count:>9,} runs: CPU ${cpu_dollars}, closed in {medians_s[-1]:.3f} s (slowest {max(times_s):.3f} s)"
            )
    print(f"Ten times the rows take {medians_s[1] / medians_s[0]:.1f} times as long (medians of {REPEATS}).")


if __name__ == "__main__":
    main()
