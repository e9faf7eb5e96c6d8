"""What the catalog can vouch for. Every command takes its "no" or "cannot tell" from here."""

import datetime as dt
from collections.abc import Iterable
from functools import cache, cached_property
from itertools import product

from crawler.catalog.coverage import Coverage, CoveredSpan
from crawler.catalog.reader import Reader
from crawler.model.absence import Absence, Remedy, Retirement
from crawler.model.days import Span, utc_today
from crawler.model.selection import Selection

RETIRED_AFTER = dt.timedelta(days=14)


class Evidence:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._coverage: dict[Selection, Coverage] = {}
        self._is_undated = cache(reader.is_undated)
        self._last_looked_for = cache(reader.last_looked_for)

    @cached_property
    def has_crawled(self) -> bool:
        return self.reader.index_url() is not None

    @cached_property
    def _covered_spans(self) -> list[CoveredSpan]:
        return self.reader.covered_spans()

    def coverage(self, selection: Selection) -> Coverage:
        if (key := selection.on(None)) not in self._coverage:
            self._coverage[key] = Coverage(self._covered_spans, key)
        return self._coverage[key]

    def has_read_pages(self, selection: Selection, since: dt.date = dt.date.min) -> bool:
        parts = product(selection.packages or ("torch",), selection.variants or (None,))
        return all((day := self._last_looked_for(*part)) and day >= since for part in parts)

    def absence(self, selection: Selection, as_of: dt.date = dt.date.min) -> Absence:
        """What it proves that no wheel matches.

        A selection with no days asks what the pages list, which they must have said since `as_of`.
        """
        if not (selection.first or selection.last):
            if self.has_read_pages(selection, as_of):
                return Absence(selection, "not on its page")
            return Absence(selection, "page unread", Remedy("crawl", selection))
        if selection.packages and all(map(self._is_undated, selection.packages)):
            return Absence(selection, "undated")
        if doubt := self.doubt(selection):
            return doubt
        if selection.states and self.reader.newest_day(selection._replace(states=())):
            return Absence(selection, "other state")
        coverage, days = self.coverage(selection), selection.days()
        if all(map(coverage.was_listed, days)):
            return Absence(selection, "not listed")
        is_exhausted = all(map(coverage.is_exhausted, days))
        return Absence(selection, "not found", None if is_exhausted else Remedy("probe", selection))

    def doubt(self, selection: Selection) -> Absence | None:
        """Why there may be wheels on the selected days that the catalog lacks, if there may."""
        if not selection.first:
            return Absence(selection, "not covered", Remedy("probe", selection))
        return self.doubt_about(selection, selection.days())

    def doubt_about(self, selection: Selection, days: Iterable[dt.date]) -> Absence | None:
        coverage = self.coverage(selection)
        if not (uncovered := tuple(day for day in days if not coverage.covers(day))):
            return None
        remedy = self._remedy(selection, Span(min(uncovered), max(uncovered)))
        return Absence(selection, "not covered", remedy, uncovered)

    def _remedy(self, selection: Selection, days: Span) -> Remedy:
        if days.first > utc_today():
            return Remedy("future")
        return Remedy("probe", selection.between(*days))

    def retirement(self, package: str, variant: str) -> Retirement | None:
        anywhere = Selection(packages=(package,))
        own = self.reader.newest_day(anywhere._replace(variants=(variant,)))
        newest = self.reader.newest_day(anywhere)
        if not (own and newest):
            return None
        if newest - own > RETIRED_AFTER:
            return Retirement(own, is_certain=True)
        read = self._last_looked_for(package, variant)
        if read and read - own > RETIRED_AFTER and not self.has_read_pages(anywhere):
            return Retirement(own, is_certain=False)
        return None
