"""Work out which days install, variant by variant. Every cell is the resolver's own answer."""

from __future__ import annotations

import datetime as dt
from itertools import product
from typing import Literal, NamedTuple

from crawler.catalog.reader import Reader
from crawler.lookup.answer import LookupContext, open_catalog
from crawler.model.absence import Absence, Retirement
from crawler.model.days import Span
from crawler.model.errors import CannotTellError
from crawler.model.gaps import Gaps
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.tags import Platform, Python
from crawler.model.target import Target, platforms_for, pythons_for
from crawler.model.variants import variant_order
from crawler.resolver.resolver import Resolver
from crawler.resolver.unresolvable import Outcome, Unresolvable

Cell = Literal["complete", "unverified", "partial", "gone", "none", "uncovered"]


class Mark(NamedTuple):
    symbol: str
    meaning: str


# Plain ASCII that differs in shape, so that colour is never needed.
LEGEND: dict[Cell, Mark] = {
    "complete": Mark("#", "complete set"),
    "unverified": Mark("~", "unverified set"),
    "partial": Mark("!", "partial or conflicting"),
    "gone": Mark("x", "gone"),
    "none": Mark(".", "none built or found"),
    "uncovered": Mark("?", "not covered"),
}
_CELL_OF: dict[str, Cell] = {
    "none": "none",
    "partial": "partial",
    "conflict": "partial",
    "gone": "gone",
    "uncovered": "uncovered",
    "unread": "uncovered",
}


_DEFAULT_DAYS = dt.timedelta(days=29)
_RETIRED_SHOWN_FOR = dt.timedelta(days=365)


class Row(NamedTuple):
    variant: str
    cells: dict[dt.date, Cell]
    last_complete: dt.date | None
    retirement: Retirement | None


class Grid(NamedTuple):
    packages: tuple[str, ...]
    python: Python
    platform: Platform
    days: Span
    rows: list[Row]


class NothingToShow(NamedTuple):
    days: Span
    absence: Absence
    other_pythons: list[Python]


def calendar_grids(
    settings: Settings, selection: Selection, *, latest: bool = False
) -> list[Grid] | NothingToShow:
    """Make a grid for each Python and platform that has builds."""
    with open_catalog(settings, selection, needs_crawl=True) as context:
        days = days_to_show(context.reader, selection, latest=latest, default=_DEFAULT_DAYS)
        looked_at = selection.between(days.first - _RETIRED_SHOWN_FOR, days.last)
        pythons, platforms = pythons_for(selection), platforms_for(selection)
        grids = [
            Grid(selection.packages, python, platform, days, [_row(r, days) for r in resolvers])
            for python, platform in product(pythons, platforms)
            if (resolvers := resolvers_with_builds(context, looked_at, python, platform))
        ]
        if grids:
            return grids
        own = selection.of(selection.first_package)._replace(
            pythons=tuple(pythons), platforms=tuple(platforms)
        )
        absence = context.evidence.absence(own.between(*days) if own.first or own.last else own)
        shown = own.between(*days)._replace(platforms=selection.platforms)
        return NothingToShow(days, absence, context.reader.other_pythons(shown))


def days_to_show(
    reader: Reader, selection: Selection, *, latest: bool, default: dt.timedelta | None
) -> Span:
    """Choose the calendar's span of days.

    With no `default` length, they go back to the oldest build.
    """
    if unknown := [variant for variant in selection.variants if not reader.has_variant(variant)]:
        raise CannotTellError(f"No build of {', '.join(unknown)} is known, to draw a calendar of.")
    package = Selection(packages=(selection.first_package,))
    last = selection.last or reader.newest_day(package)
    if not last:
        raise CannotTellError(f"The catalog has no nightly of {selection.first_package}.")
    if latest:
        return Span(last, last)
    if selection.first:
        return Span(selection.first, max(selection.first, last))
    return Span(last - default if default else min(reader.oldest_day(package) or last, last), last)


def resolvers_with_builds(
    context: LookupContext, selection: Selection, python: Python, platform: Platform
) -> list[Resolver]:
    """Make a resolver for each selected variant, or for each that was built on those days."""
    built = selection.of(selection.first_package)._replace(pythons=(python,), platforms=(platform,))
    variants = selection.variants or context.reader.variants_with(built)
    return [
        Resolver(context.evidence, Target(variant, python, platform), selection.packages, Gaps())
        for variant in sorted(variants, key=variant_order)
    ]


def cell_of(outcome: Outcome) -> Cell:
    if isinstance(outcome, Unresolvable):
        return _CELL_OF[outcome.obstacle]
    return "unverified" if outcome.unverified else "complete"


def last_complete(resolver: Resolver, last: dt.date) -> dt.date | None:
    return resolver.first_working(day for day in reversed(resolver.days()) if day <= last)


def retirement_of(resolver: Resolver) -> Retirement | None:
    found = resolver.evidence.retirement(resolver.first_package, resolver.target.variant)
    return found if found and found.is_certain else None


def _row(resolver: Resolver, days: Span) -> Row:
    cells = {day: cell_of(resolver.on(day)) for day in days.days()}
    variant = resolver.target.variant
    return Row(variant, cells, last_complete(resolver, days.last), retirement_of(resolver))
