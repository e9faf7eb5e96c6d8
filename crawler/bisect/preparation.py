"""Getting the catalog ready for a range: its days probed, and their metadata read."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable

from crawler.bisect.state import Question
from crawler.catalog.reader import Reader
from crawler.crawl.jobs import DEFAULT_BUDGET, probe
from crawler.crawl.online import fill_gaps
from crawler.crawl.run import RunSettings
from crawler.crawl.workers import run_until_stopped
from crawler.formats.days import describe_span, each_day
from crawler.model import ONE_DAY, Gaps, utc_today
from crawler.resolve.changes import build_of
from crawler.resolve.resolver import Resolver
from crawler.resolve.sets import NoSet, WheelSet


def prepare(settings: RunSettings, question: Question, say: Callable[..., None]) -> None:
    days, target = each_day(*question.ends), question.target

    def resolve(reader: Reader, gaps: Gaps) -> list[WheelSet | NoSet]:
        return list(map(Resolver(reader, target, question.packages, gaps=gaps).on, days))

    with Reader(settings.db) as reader:
        outcomes = resolve(reader, Gaps(set(), set()))
    if doubtful := [outcome.date for outcome in outcomes if _needs_probing(outcome)]:
        # One day more, since a companion can be built the day after its torch.
        last = min(doubtful[-1] + ONE_DAY * (len(question.packages) > 1), utc_today())
        say(f"Probing {describe_span(doubtful[0], last)} first.")
        selection = target.selection(*question.packages)._replace(first=doubtful[0], last=last)
        report = run_until_stopped(probe(settings, selection, DEFAULT_BUDGET))
        say(*(f"Warning: {failure}" for failure in report.failures))
    say(*fill_gaps(settings, target.variant, resolve))


def _needs_probing(outcome: WheelSet | NoSet) -> bool:
    if isinstance(outcome, NoSet):
        return outcome.obstacle == "uncovered" and outcome.date <= utc_today()
    return any(wheel.state == "unchecked" for wheel in outcome.wheels)


def installable_days(resolver: Resolver, question: Question) -> list[dt.date]:
    """Raises, naming the nearest days that work, if an end has no set."""
    for end in question.ends:
        resolver.require(end)
    return [day for day in each_day(*question.ends) if isinstance(resolver.on(day), WheelSet)]


def exactly_pinned(resolver: Resolver, days: list[dt.date]) -> set[str]:
    shelf = resolver.shelf
    builds = (build_of(shelf, package, day) for package in resolver.packages for day in days)
    known = filter(None, (shelf.pins(build) for build in builds if build))
    return {pin.name for pins in known for pin in pins.applicable if pin.exact}
