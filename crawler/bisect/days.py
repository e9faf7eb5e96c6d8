"""The days of a range that can be tested, and getting the catalog ready for them."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable

from crawler.bisect.state import Question
from crawler.messages.sets import require
from crawler.model.days import ONE_DAY, Span, utc_today
from crawler.model.notices import Setbacks
from crawler.model.settings import DEFAULT_BUDGET, Settings
from crawler.operations.probe import probe
from crawler.operations.resolve import resolve_days
from crawler.resolve.outcomes import NoSet, Outcome, resolved
from crawler.resolve.resolver import Resolver


def prepare(settings: Settings, question: Question, say: Callable[..., None]) -> None:
    """Probe the days that are in doubt, and read their metadata."""
    selection, quietly = question.selection, settings._replace(notify=lambda _: None)
    outcomes = resolve_days(quietly, selection)
    if doubtful := [outcome.date for outcome in outcomes if _needs_probing(outcome)]:
        # One day more, since a companion can be built the day after its torch.
        last = max(doubtful) + ONE_DAY if len(question.packages) > 1 else max(doubtful)
        days = Span(min(doubtful), min(last, utc_today()))
        say(f"Probing {days} first.")
        settings.notify(
            Setbacks(probe(settings, selection.between(*days), DEFAULT_BUDGET).failures)
        )
    resolve_days(settings._replace(online=True), selection)


def _needs_probing(outcome: Outcome) -> bool:
    if isinstance(outcome, NoSet):
        return outcome.obstacle == "uncovered" and outcome.date <= utc_today()
    return any(wheel.state == "unchecked" for wheel in outcome.wheels)


def installable_days(resolver: Resolver, question: Question) -> list[dt.date]:
    """Raises, naming the nearest days that work, if an end has no set."""
    for end in question.ends:
        require(resolver.explained(end))
    return list(filter(resolver.works, question.ends.days()))


def exactly_pinned(resolver: Resolver, days: list[dt.date]) -> set[str]:
    records = (record for found in resolved(map(resolver.on, days)) for record in found.records)
    known = filter(None, map(resolver.candidates.pins, records))
    return {pin.name for pins in known for pin in pins.applicable if pin.exact}
