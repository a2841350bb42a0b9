"""The table in docs/reference/runtimes.md is what the runtimes declare."""

from dataclasses import asdict
from pathlib import Path

from machines import runtimes
from machines.layout import Layout
from roost.host.programs import CODE

PAGE = CODE / "docs" / "reference" / "runtimes.md"


def test_the_table_shows_every_declared_capability():
    table = PAGE.read_text().partition("## Capabilities")[2].strip().partition("\n\n")[0]
    header, _, *rows = ([cell.strip(" `") for cell in line.strip("|").split("|")] for line in table.splitlines())
    words = {"yes": True, "no": False}

    documented = {
        name: {row[0]: words.get(row[column], row[column]) for row in rows}
        for column, name in enumerate(header[2:], start=2)
    }

    assert documented == {name: asdict(runtimes.runtime(Layout(Path()), name).capabilities) for name in runtimes.NAMES}
