"""Which days the catalog can speak for."""

import datetime as dt
from collections.abc import Callable, Collection, Sequence
from itertools import product
from typing import NamedTuple

from crawler.formats.selectors import parse_platform
from crawler.model.days import Span
from crawler.model.selection import Selection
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


def probe_scopes(selection: Selection, asked: Collection[str]) -> list[Scope]:
    """What a probe of the selection covers, given the variants that it asked for."""
    variants = [
        variant
        for variant in selection.variants
        if "" in asked or any(name in asked for name in variant_spellings(variant))
    ]
    parts = product(
        selection.packages or [""],
        variants if selection.variants else {"", *asked},
        [*map(str, selection.pythons)] or [""],
        [*map(str, selection.platforms)] or [""],
    )
    return [Scope(*part, source="probe") for part in parts]


class Coverage:
    """The covered days of one selection: those on which every part of it was looked for."""

    def __init__(self, covered: Sequence[CoveredSpan], selection: Selection) -> None:
        parts = product(
            selection.packages or ("torch",),
            selection.variants or (None,),
            selection.pythons or (None,),
            selection.platforms or (None,),
        )
        self._parts = [[one for one in covered if one.scope.includes(*part)] for part in parts]
        self._narrows = bool(selection.pythons), bool(selection.platforms)

    def covers(self, day: dt.date) -> bool:
        return self._covers(day, lambda scope: True)

    def was_listed(self, day: dt.date) -> bool:
        """Whether listings alone cover the day, which is stronger evidence than probing."""
        return self._covers(day, lambda scope: scope.source == "listing")

    def is_exhausted(self, day: dt.date) -> bool:
        """False if only a wider probe covers the day: it tries just the likely Pythons and tags."""
        return self._covers(
            day,
            lambda scope: (
                scope.source == "listing"
                or (bool(scope.python), bool(scope.platform)) == self._narrows
            ),
        )

    def _covers(self, day: dt.date, counts: Callable[[Scope], bool]) -> bool:
        return all(
            any(first <= day <= last and counts(scope) for scope, (first, last) in part)
            for part in self._parts
        )
