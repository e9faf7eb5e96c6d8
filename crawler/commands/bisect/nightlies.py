"""The days of a range that can be tested, and getting the catalog ready for them."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from crawler.commands.bisect.state import BisectConfig
from crawler.model.days import ONE_DAY
from crawler.model.errors import InputError
from crawler.model.settings import Settings
from crawler.model.target import Target, one_target
from crawler.model.variants import AUTO
from crawler.request.arguments import (
    RawArguments,
    day_named,
    interpret_literally,
    release_named,
    variant_in,
    with_variant_chosen,
)
from crawler.resolver.days import resolve_days
from crawler.resolver.explain import require
from crawler.resolver.outcomes import resolved
from crawler.resolver.resolver import Resolver


def prepare(
    settings: Settings, question: BisectConfig, optional_companions: Sequence[str] = ()
) -> None:
    """Probe the days that are in doubt, and read their metadata."""
    selection = question.selection
    for packages in dict.fromkeys(
        (selection.packages, *((*selection.packages, s) for s in optional_companions))
    ):
        resolve_days(settings._replace(online=True), selection.of(*dict.fromkeys(packages)))


def ends_named(
    settings: Settings, named: RawArguments, packages: Sequence[str], ends: Sequence[str]
) -> tuple[Target, list[dt.date]]:
    """Each end is a day, a release or a pasted version, which then gives the variant too."""
    settings = settings._replace(online=True)
    selection = interpret_literally(settings, named).selection.of(*packages)
    given = (variant for variant in selection.variants if variant != AUTO)
    variants = tuple(dict.fromkeys((*filter(None, map(variant_in, ends)), *given)))
    if len(variants) > 1:
        raise InputError(f"Two variants are named: {' and '.join(variants)}.")
    selection = selection._replace(variants=variants or selection.variants)
    one_target(selection)  # Before any request is made.
    days = [day_named(settings, end, selection) for end in ends]
    selection = with_variant_chosen(settings, selection.between(min(days), max(days)), named)
    for place, (end, day) in enumerate(zip(ends, days, strict=True)):
        if release := release_named(end):  # Its very last day may have no set for this target.
            week = selection.between(day - 6 * ONE_DAY, day)
            sets = resolved(resolve_days(settings, week))
            own = (s.date for s in sets if s.wheels[0].version.startswith(f"{release}."))
            days[place] = max(own, default=day)
    return one_target(selection), days


def installable_days(resolver: Resolver, question: BisectConfig) -> list[dt.date]:
    """Raises, naming the nearest days that work, if an end has no set."""
    for end in question.ends:
        require(resolver.explained(end))
    return list(filter(resolver.works, question.ends.days()))


def exactly_pinned(resolver: Resolver, days: list[dt.date]) -> set[str]:
    records = (record for found in resolved(map(resolver.on, days)) for record in found.records)
    known = filter(None, map(resolver.candidates.pins, records))
    return {pin.name for pins in known for pin in pins.applicable if pin.exact}
