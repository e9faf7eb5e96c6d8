"""The search itself. Pure: it names the next day, and takes verdicts."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["good", "bad", "skip"]


@dataclass(frozen=True)
class Search:
    """`days` is sorted. Its first day is taken to give `old`, and its last the opposite."""

    days: Sequence[dt.date]
    old: Verdict
    verdicts: Mapping[dt.date, Verdict]

    @property
    def new(self) -> Verdict:
        return "bad" if self.old == "good" else "good"

    def bracket(self) -> Sequence[dt.date]:
        """From the last day known to be old to the first known to be new, both included."""
        inner = range(1, len(self.days) - 1)
        results = [self.verdicts.get(day) for day in self.days]
        high = next((n for n in inner if results[n] == self.new), len(self.days) - 1)
        low = max((n for n in inner if n < high and results[n] == self.old), default=0)
        return self.days[low : high + 1]

    def next_day(self) -> dt.date | None:
        untested = self._untested()
        return untested[len(untested) // 2] if untested else None

    def steps_left(self) -> int:
        """At most this many, unless some are skipped."""
        return len(self._untested()).bit_length()

    def _untested(self) -> list[dt.date]:
        return [day for day in self.bracket()[1:-1] if day not in self.verdicts]
