"""Nightlies as the builds of a search: the days that the ends name, and those between them."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from crawler.commands.bisect.search import Build
from crawler.commands.bisect.state import BisectConfig
from crawler.lookup.answer import open_catalog
from crawler.model.builds import Nightly
from crawler.model.days import ONE_DAY, Span
from crawler.model.errors import InputError
from crawler.model.selection import Selection
from crawler.model.selectors import parse_date, parse_series
from crawler.model.settings import Settings
from crawler.model.target import Target, one_target
from crawler.model.variants import AUTO
from crawler.request import resolve_date, resolve_variant
from crawler.request.arguments import RawArguments, parse_request, variant_in
from crawler.resolver.days import resolve_days
from crawler.resolver.resolution import Resolution
from crawler.resolver.resolver import Resolver, resolvers_for
from crawler.resolver.unresolvable import require, resolved


def build_of(day: dt.date) -> Build:
    return Build(day.isoformat())


def day_of(build: Build) -> dt.date:
    return parse_date(build)


class Nightlies:
    """The days between a bisection's ends that have a wheel set, as the catalog knows them."""

    def __init__(self, resolver: Resolver, ends: Span) -> None:
        self.resolver = resolver
        for end in ends:
            require(resolver.explained(Nightly(end)))  # Its error names the nearest days that work.
        self._days = list(filter(resolver.works, ends.days()))
        self.builds = list(map(build_of, self._days))

    def resolution(self, build: Build) -> Resolution:
        return require(self.resolver.explained(Nightly(day_of(build))))

    def exactly_pinned(self) -> set[str]:
        """Return the names of the packages that any of these nightlies pins to one version."""
        resolutions = resolved(map(self.resolver.on, self._days))
        records = (record for found in resolutions for record in found.records)
        known = filter(None, map(self.resolver.candidates.pins, records))
        return {pin.name for pins in known for pin in pins.applicable if pin.version}


@contextmanager
def open_nightlies(settings: Settings, config: BisectConfig) -> Iterator[Nightlies]:
    """Read a bisection's nightlies from the catalog, which stays open for the block."""
    with open_catalog(settings, Selection()) as context:
        [resolver] = resolvers_for(context, _selection_of(config))
        yield Nightlies(resolver, _span_of(config))


def update_catalog(
    settings: Settings, config: BisectConfig, optional_companions: Sequence[str] = ()
) -> None:
    """Probe the days that are in doubt, and read their metadata."""
    selection = _selection_of(config)
    for packages in dict.fromkeys(
        (selection.packages, *((*selection.packages, name) for name in optional_companions))
    ):
        resolve_days(settings._replace(online=True), selection.of(*dict.fromkeys(packages)))


def _span_of(config: BisectConfig) -> Span:
    return Span(*map(day_of, config.ends))


def _selection_of(config: BisectConfig) -> Selection:
    return config.target.selection(*config.packages).between(*_span_of(config))


def resolve_ends(
    settings: Settings, named: RawArguments, packages: Sequence[str], ends: Sequence[str]
) -> tuple[Target, list[dt.date]]:
    """Find the target, and the day of each end: a day, a release or a pasted version."""
    settings = settings._replace(online=True)
    selection = parse_request(settings, named).selection.of(*packages)
    given = (variant for variant in selection.variants if variant != AUTO)
    variants = tuple(dict.fromkeys((*filter(None, map(variant_in, ends)), *given)))
    if len(variants) > 1:
        raise InputError(f"Two variants are named: {' and '.join(variants)}.")
    selection = selection._replace(variants=variants or selection.variants)
    one_target(selection)  # Before any request is made.
    days = [resolve_date(settings, end, selection) for end in ends]
    selection = resolve_variant(settings, selection.between(min(days), max(days)), named)
    for place, (end, day) in enumerate(zip(ends, days, strict=True)):
        if release := parse_series(end):  # Its very last day may have no set for this target.
            week = selection.between(day - 6 * ONE_DAY, day)
            sets = resolved(resolve_days(settings, week))
            own = (s.day for s in sets if s.wheels[0].version.startswith(f"{release}."))
            days[place] = max(own, default=day)
    return one_target(selection), days
