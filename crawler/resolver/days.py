"""Turning days into sets of wheels."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from crawler.catalog.evidence import Evidence
from crawler.lookup.answer import Inquiry, answer, need_fresh_pages
from crawler.lookup.wheels import up_to_today
from crawler.model.absence import Absence, Retirement
from crawler.model.errors import InputError
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.tags import Platform, Python
from crawler.model.target import Target, platforms_for, pythons_for
from crawler.resolver.outcomes import Blocked, NoSet, Outcome, Resolution, in_doubt, resolved
from crawler.resolver.resolver import Resolver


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
    too_new: Platform | None


class NoCommonDay(NamedTuple):
    """Each target has its days, but none suits all."""

    targets: list[Target]


NoLatest = Blocked | NothingBuilt | NoCommonDay


def resolve_day(
    settings: Settings,
    selection: Selection,
    day: dt.date,
    *,
    strict: bool = False,
    hashes: bool = False,
) -> list[Resolution | Blocked]:
    """One for each target."""

    def question(inquiry: Inquiry) -> list[Resolution | Blocked]:
        answers = [one.explained(day) for one in resolvers_for(inquiry, selection, strict)]
        need_hashes(inquiry, answers if hashes else ())
        return answers

    return answer(settings, selection, question, needs_crawl=True)


def resolve_days(
    settings: Settings,
    selection: Selection,
    *,
    strict: bool = False,
    hashes: bool = False,
    refresh: bool = False,
) -> list[Outcome]:
    """One for each day and target, oldest first. `refresh` reads the pages again, if online."""

    def question(inquiry: Inquiry) -> list[Outcome]:
        resolvers = resolvers_for(inquiry, selection, strict)
        outcomes = [resolver.on(day) for day in selection.days() for resolver in resolvers]
        need_hashes(inquiry, outcomes if hashes else ())
        if refresh:
            blockers = (outcome.package for outcome in outcomes if isinstance(outcome, NoSet))
            inquiry.gaps.need_pages((*selection.packages, *blockers), selection.variants)
        return outcomes

    return answer(settings, selection, question, needs_crawl=True)


def resolve_latest(
    settings: Settings, selection: Selection, *, strict: bool = False, hashes: bool = False
) -> Latest | NoLatest:
    def question(inquiry: Inquiry) -> Latest | NoLatest:
        need_fresh_pages(inquiry, selection)
        latest = latest_of(resolvers_for(inquiry, selection, strict), selection)
        need_hashes(inquiry, latest.sets if hashes and isinstance(latest, Latest) else ())
        return latest

    return answer(settings, selection, question, needs_crawl=True)


def resolvers_for(inquiry: Inquiry, selection: Selection, strict: bool = False) -> list[Resolver]:
    packages = selection.or_core_packages().packages
    return [
        Resolver(
            inquiry.evidence,
            target,
            packages,
            inquiry.gaps,
            strict=strict,
            constraints=selection.constraints,
        )
        for target in preferred_targets(inquiry.evidence, selection)
    ]


def preferred_targets(evidence: Evidence, selection: Selection) -> list[Target]:
    if not selection.variants:
        raise InputError("give a --variant, such as cu130 or cpu")
    return [
        Target(variant, python, platform)
        for python, platform in product(pythons_for(selection), platforms_for(selection))
        if (variant := evidence.preferred_variant(selection.variants, platform))
    ]


def need_hashes(inquiry: Inquiry, outcomes: Iterable[object]) -> None:
    """Known ones too, since a file can be uploaded again."""
    sets = (outcome for outcome in outcomes if isinstance(outcome, Resolution))
    inquiry.gaps.hashes.update(record.path for found in sets for record in found.records)


def latest_of(resolvers: Sequence[Resolver], selection: Selection) -> Latest | NoLatest:
    lead, *_ = resolvers
    passed: list[Outcome] = []
    for day in filter(selection.includes, reversed(lead.days())):
        outcomes = [resolver.on(day) for resolver in resolvers]
        sets = resolved(outcomes)
        # As for pip, a yanked wheel is taken only by someone who names it.
        if len(sets) == len(resolvers) and not any(r.yanked for s in sets for r in s.records):
            retirement = lead.evidence.retirement(lead.first_package, lead.target.variant)
            return Latest(sets, next(in_doubt(passed), None), retirement)
        passed += outcomes
    return _why_no_latest(resolvers, selection)


def _why_no_latest(resolvers: Sequence[Resolver], selection: Selection) -> NoLatest:
    """The fault lies with a target that has no day at all."""
    days = {resolver: list(filter(selection.includes, resolver.days())) for resolver in resolvers}
    for resolver in resolvers:
        if not days[resolver]:
            return _nothing_built(resolver, selection)
    for resolver in resolvers:
        if not resolver.first_working(reversed(days[resolver])):
            # The newest days may only be incomplete, so one that is settled says more.
            outcomes = map(resolver.on, reversed(days[resolver]))
            certain = (o.date for o in outcomes if isinstance(o, NoSet) and o.is_certain)
            if isinstance(why := resolver.explained(next(certain, max(days[resolver]))), Blocked):
                return why
    return NoCommonDay([resolver.target for resolver in resolvers])


def _nothing_built(resolver: Resolver, selection: Selection) -> NothingBuilt:

    reader = resolver.evidence.reader
    wanted = resolver.target.selection(*resolver.packages).between(selection.first, selection.last)
    own = wanted.of(resolver.first_package)
    others = reader.other_pythons(own.on(reader.newest_day(own._replace(pythons=()))))
    on_machine = reader.newest_day(own._replace(platforms=(resolver.target.platform.machine,)))
    too_new = resolver.candidates.too_new(resolver.first_package, on_machine)
    absence = resolver.evidence.absence(up_to_today(wanted))
    return NothingBuilt(resolver.target, absence, others, too_new)
