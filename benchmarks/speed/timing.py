"""Taking samples, and the table."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

SETTLE_S = 1
"""Before each start, Roost's or a peer's, for what the last one left to do, such as freeing disk blocks."""


@dataclass(frozen=True)
class Row:
    title: str
    ours: list[float]
    peer: str = ""
    theirs: list[float] | None = None
    target: float = 0
    """The highest ratio of the medians or, with no peer, the highest p99."""
    unit: str = "ms"

    HEAD = "| Through Roost's API | Median | p99 | n | Beside | Median | p99 | Ratio | Target |\n" + "|---" * 9 + "|"

    def __str__(self) -> str:
        figure = statistics.median(self.ours) / statistics.median(self.theirs) if self.theirs else p99(self.ours)
        beside = [self.peer, *self._figures(self.theirs), f"{figure:.2f}"] if self.theirs else [""] * 4
        target = f"{self.target:g}" if self.theirs else f"{self.target:g} {self.unit}"
        verdict = f"{target}, {'met' if figure <= self.target else 'missed'}"
        return f"| {' | '.join([self.title, *self._figures(self.ours), str(len(self.ours)), *beside, verdict])} |"

    def _figures(self, samples: list[float]) -> list[str]:
        return [
            f"{value:.{0 if value >= 100 else 2}f} {self.unit}" for value in (statistics.median(samples), p99(samples))
        ]


def p99(samples: list[float]) -> float:
    """By nearest rank: of fewer than 100 samples, the largest."""
    return sorted(samples)[math.ceil(len(samples) * 0.99) - 1]


def timed_ms(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def in_turns(rounds: int, *samplers: Callable[[], float]) -> list[list[float]]:
    """So that a change in the machine's load hits all alike. A first round is thrown away."""
    taken = [[sample() for sample in samplers] for _ in range(rounds + 1)]
    return [list(samples) for samples in zip(*taken[1:], strict=True)]
