"""Work out which days the catalog covers, so that no wheel there means that none was built."""

import datetime as dt
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import NamedTuple

from crawler.model.days import Span, merge_spans, spans_of
from crawler.model.selection import Selection
from crawler.model.selectors import parse_platform
from crawler.model.tags import Platform, Python
from crawler.model.variants import variant_spellings


class Scope(NamedTuple):
    """The wheels that a listing or a probe looked for. An empty field means any.

    But a probe asks for only some variants. Each has a scope of its own, and the one with no
    variant answers only questions that name none.
    """

    package: str
    variant: str = ""
    python: str = ""
    platform: str = ""
    source: str = "listing"

    def includes(
        self, package: str, variant: str | None, python: Python | None, platform: Platform | None
    ) -> bool:
        return (
            self.package == package
            and self._includes_variant(variant)
            and self.python in ("", str(python))
            and (
                not self.platform
                or (platform is not None and parse_platform(self.platform).includes(platform))
            )
        )

    def _includes_variant(self, variant: str | None) -> bool:
        if self.variant:
            return variant in variant_spellings(self.variant)
        return self.source == "listing" or variant is None


class CoveredSpan(NamedTuple):
    scope: Scope
    span: Span


class Unreadable(NamedTuple):
    """A day for which a page has a name that is not a valid wheel's."""

    package: str
    variant: str
    day: dt.date


def probe_scopes(selection: Selection, searched: str) -> list[Scope]:
    """Return what a probe of the selection covers in one variant that it searched.

    "" stands for the selection as a whole, if that names no variant.
    """
    named = [name for name in selection.variants if searched in variant_spellings(name)]
    parts = product(
        selection.packages,
        named if selection.variants else [searched],
        [*map(str, selection.pythons)] or [""],
        [*map(str, selection.platforms)] or [""],
    )
    return [Scope(*part, source="probe") for part in parts]


class Coverage:
    """The covered days of one selection: those on which every part of it was looked for."""

    def __init__(
        self, covered: Sequence[CoveredSpan], unreadable: Iterable[Unreadable], selection: Selection
    ) -> None:
        packages = selection.packages or ("torch",)
        parts = product(
            packages,
            selection.variants or (None,),
            selection.pythons or (None,),
            selection.platforms or (None,),
        )
        self._parts = [[one for one in covered if one.scope.includes(*part)] for part in parts]
        self._narrows = bool(selection.pythons), bool(selection.platforms)
        self.unreadable_days = {
            day
            for package, variant, day in unreadable
            if package in packages and selection.accepts_variant(variant or None)
        }

    def covers(self, day: dt.date) -> bool:
        return self._covers(day, lambda scope: True)

    def spans(self) -> list[Span]:
        """Return the covered days."""
        first, *_ = self._parts
        maybe = merge_spans(span for _, span in first)
        if len(self._parts) == 1 and not self.unreadable_days:
            return maybe
        return spans_of(day for span in maybe for day in span.days() if self.covers(day))

    def was_listed(self, day: dt.date) -> bool:
        """Return whether listings alone cover the day, which is stronger evidence than probing."""
        return self._covers(day, lambda scope: scope.source == "listing")

    def is_exhausted(self, day: dt.date) -> bool:
        """Return whether the day was searched for this very selection.

        A wider probe does not count, as it tries only the likely Pythons and tags.
        """
        return self._covers(day, lambda scope: scope.source == "listing" or self._is_own(scope))

    def has_own_probe(self) -> bool:
        """Return whether a probe of just this selection has finished any day."""
        return all(
            any(scope.source == "probe" and self._is_own(scope) for scope, _ in part)
            for part in self._parts
        )

    def _is_own(self, scope: Scope) -> bool:
        return (bool(scope.python), bool(scope.platform)) == self._narrows

    def _covers(self, day: dt.date, counts: Callable[[Scope], bool]) -> bool:
        return day not in self.unreadable_days and all(
            any(first <= day <= last and counts(scope) for scope, (first, last) in part)
            for part in self._parts
        )
