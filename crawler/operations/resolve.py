"""Turning days into sets of wheels."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from typing import NamedTuple

from crawler.model.absence import Absence, Retirement
from crawler.model.days import utc_today
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.tags import Python
from crawler.model.target import Target, targets_of
from crawler.operations.answering import Inquiry, answer
from crawler.operations.lookup import up_to_today
from crawler.resolve.outcomes import Blocked, NoSet, Outcome, Resolution, in_doubt, resolved
from crawler.resolve.resolver import Resolver


class Latest(NamedTuple):
    """The newest day that has a set for every target."""

    sets: list[Resolution]
    newer: NoSet | None  # The newest later day that may have one too.
    retirement: Retirement | None


class NothingBuilt(NamedTuple):
    """The catalog has no build of the first package for this target."""

    target: Target
    absence: Absence
    other_pythons: list[Python]


class NoCommonDay(NamedTuple):
    """Each target has its days, but none suits all."""

    targets: list[Target]


NoLatest = Blocked | NothingBuilt | NoCommonDay


def resolve_day(
    settings: Settings, selection: Selection, day: dt.date, *, strict: bool = False
) -> list[Resolution | Blocked]:
    """One for each target."""

    def question(inquiry: Inquiry) -> list[Resolution | Blocked]:
        return [resolver.explained(day) for resolver in resolvers_for(inquiry, selection, strict)]

    return answer(settings, selection, question, needs_crawl=True)


def resolve_days(
    settings: Settings, selection: Selection, *, strict: bool = False, refresh: bool = False
) -> list[Outcome]:
    """One for each day and target, oldest first. `refresh` reads the pages again, if online."""

    def question(inquiry: Inquiry) -> list[Outcome]:
        resolvers = resolvers_for(inquiry, selection, strict)
        outcomes = [resolver.on(day) for day in selection.days() for resolver in resolvers]
        if refresh:
            blockers = (outcome.package for outcome in outcomes if isinstance(outcome, NoSet))
            inquiry.gaps.need_pages((*selection.packages, *blockers), selection.variants)
        return outcomes

    return answer(settings, selection, question, needs_crawl=True)


def resolve_latest(
    settings: Settings, selection: Selection, *, strict: bool = False
) -> Latest | NoLatest:
    def question(inquiry: Inquiry) -> Latest | NoLatest:
        return latest_of(resolvers_for(inquiry, selection, strict), selection)

    return answer(settings, selection, question, needs_crawl=True)


def resolvers_for(inquiry: Inquiry, selection: Selection, strict: bool = False) -> list[Resolver]:
    packages = selection.or_core_packages().packages
    return [
        Resolver(inquiry.evidence, target, packages, inquiry.gaps, strict=strict)
        for target in targets_of(selection)
    ]


def latest_of(resolvers: Sequence[Resolver], selection: Selection) -> Latest | NoLatest:
    lead, *_ = resolvers
    passed: list[Outcome] = []
    for day in filter(selection.includes, reversed(lead.days())):
        outcomes = [resolver.on(day) for resolver in resolvers]
        if len(sets := resolved(outcomes)) == len(resolvers):
            retirement = lead.evidence.retirement(lead.first_package, lead.target.variant)
            return Latest(sets, next(in_doubt(passed), None), retirement)
        passed += outcomes
    return _why_no_latest(resolvers, selection)


def _why_no_latest(resolvers: Sequence[Resolver], selection: Selection) -> NoLatest:
    for resolver in resolvers:
        days = list(filter(selection.includes, resolver.days()))
        if not days:
            return _nothing_built(resolver, selection)
        if isinstance(newest := resolver.explained(max(days)), Blocked):
            return newest
    return NoCommonDay([resolver.target for resolver in resolvers])


def _nothing_built(resolver: Resolver, selection: Selection) -> NothingBuilt:
    resolver.on(utc_today())  # Any day shows which pages have not been read.
    reader = resolver.evidence.reader
    wanted = resolver.target.selection(*resolver.packages).between(selection.first, selection.last)
    own = wanted.of(resolver.first_package)
    others = reader.other_pythons(own.on(reader.newest_day(own._replace(pythons=()))))
    return NothingBuilt(resolver.target, resolver.evidence.absence(up_to_today(wanted)), others)
