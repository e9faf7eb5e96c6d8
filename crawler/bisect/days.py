"""The days of a range that can be tested, and getting the catalog ready for them."""

from __future__ import annotations

import datetime as dt

from crawler.bisect.state import Question
from crawler.messages.sets import require
from crawler.model.settings import Settings
from crawler.operations.resolve import resolve_days
from crawler.resolve.outcomes import resolved
from crawler.resolve.resolver import Resolver


def prepare(settings: Settings, question: Question) -> None:
    """Probe the days that are in doubt, and read their metadata."""
    resolve_days(settings._replace(online=True), question.selection)


def installable_days(resolver: Resolver, question: Question) -> list[dt.date]:
    """Raises, naming the nearest days that work, if an end has no set."""
    for end in question.ends:
        require(resolver.explained(end))
    return list(filter(resolver.works, question.ends.days()))


def exactly_pinned(resolver: Resolver, days: list[dt.date]) -> set[str]:
    records = (record for found in resolved(map(resolver.on, days)) for record in found.records)
    known = filter(None, map(resolver.candidates.pins, records))
    return {pin.name for pins in known for pin in pins.applicable if pin.exact}
