"""Which days install, variant by variant. Every cell is the resolver's own answer."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from crawler.catalog.reader import Reader
from crawler.formats.names import variant_order
from crawler.formats.selectors import Selection
from crawler.formats.tags import Platform, Python
from crawler.formats.target import Target
from crawler.resolve.resolver import Resolver, retired_on
from crawler.resolve.sets import NoSet, Obstacle, WheelSet

Cell = Literal["complete", "unverified", "partial", "gone", "none", "uncovered"]
# Plain ASCII that differs in shape, so that colour is never needed.
LEGEND: dict[Cell, tuple[str, str]] = {
    "complete": ("#", "complete set"),
    "unverified": ("~", "unverified set"),
    "partial": ("!", "partial or conflicting"),
    "gone": ("x", "gone"),
    "none": (".", "none built or found"),
    "uncovered": ("?", "not covered"),
}
_CELL_OF: dict[Obstacle, Cell] = {
    "none": "none",
    "partial": "partial",
    "conflict": "partial",
    "gone": "gone",
    "uncovered": "uncovered",
    "unread": "uncovered",
}


@dataclass(frozen=True)
class Row:
    resolver: Resolver
    last_complete: dt.date | None
    retired_on: dt.date | None  # The day of its last build.

    @property
    def variant(self) -> str:
        return self.resolver.shelf.target.variant

    def cell(self, day: dt.date) -> Cell:
        return cell_of(self.resolver.on(day))


def cell_of(outcome: WheelSet | NoSet) -> Cell:
    if isinstance(outcome, NoSet):
        return _CELL_OF[outcome.obstacle]
    return "complete" if outcome.verified else "unverified"


class Grid:
    """Rows for the selected variants, or for those built since `since`."""

    def __init__(self, reader: Reader, selection: Selection, since: dt.date) -> None:
        self._reader, self._selection, self._since = reader, selection, since
        package = selection.packages[0]
        built = reader.variants_with(Selection(since, selection.last, (package,)))
        self._variants = sorted(selection.variants or built, key=variant_order)
        self._retired = {v: retired_on(reader, package, v) for v in self._variants}

    def rows(self, python: Python, platform: Platform) -> Iterator[Row]:
        last = self._selection.last or dt.date.max
        for variant in self._variants:
            target = Target(variant, python, platform)
            resolver = Resolver(self._reader, target, self._selection.packages)
            days = [day for day in reversed(resolver.days()) if day <= last]
            if self._selection.variants or (days and days[0] >= self._since):
                yield Row(resolver, resolver.first_working(days), self._retired[variant])
