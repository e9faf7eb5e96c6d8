"""Finding the URLs that the pins of some files need."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from crawler.commands.pin.pin_file import WheelUrls
from crawler.commands.pin.targets import Pinned, Place, resolver_for
from crawler.lookup.answer import Inquiry, answer, search_widely
from crawler.manifests.markers import marker_for
from crawler.model.absence import Absence
from crawler.model.names import WheelPath
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.tags import Platform, Python
from crawler.model.target import Target
from crawler.resolver.days import need_hashes
from crawler.resolver.outcomes import (
    Absent,
    Blocked,
    NoSet,
    Resolution,
    Unconfirmed,
    Unverified,
    url_of,
)
from crawler.resolver.resolver import Resolver


class Solution(NamedTuple):
    """The set for one place."""

    found: Resolution
    requires: Mapping[str, Collection[str]]  # The packages that each of its wheels needs.


class Mending(NamedTuple):
    solutions: dict[Place, Solution]
    left_out: list[NoSet]  # Targets that some pin was built for, but that have no set.
    free_threaded: list[Python]  # Left out too, as no marker tells them from the ordinary ones.
    hashes: bool

    def urls(self, place: Place, wanted: Collection[str] | None = None) -> WheelUrls:
        """The URLs of the `wanted` packages and of what those need, by default of the whole set."""
        found, requires = self.solutions[place]
        needed = [name for name in requires if wanted is None or name in wanted]
        for name in needed:
            needed += (one for one in requires[name] if one in requires and one not in needed)
        urls = {
            record.wheel.package: url_of(record, self.hashes)
            for record in found.records
            if record.wheel.package in needed
        }
        return WheelUrls(place.target, place.group, urls, found.find_links if urls else ())


def find_mending(settings: Settings, pinned: Pinned) -> Mending | Blocked | Absence:
    hashes = pinned.options.hashes or pinned.checks_hashes
    names = Selection(variants=pinned.variants)
    found = answer(settings, names, lambda inquiry: _resolve(inquiry, pinned, hashes))
    if not isinstance(found, dict):
        return found
    outcomes, unmarkable = _markable(found)
    # An environment that one extra cannot have would stop the whole project from locking.
    failed = {_machine(o.target): o for o in outcomes.values() if isinstance(o, NoSet)}
    solutions = {
        p: o
        for p, o in outcomes.items()
        if isinstance(o, Solution) and _machine(p.target) not in failed
    }
    if not solutions:
        return Blocked(next(iter(failed.values())), None, None, [])
    left_out = [no_set for no_set in failed.values() if not _was_never_built(no_set)]
    return Mending(solutions, left_out, unmarkable, hashes)


def _resolve(
    inquiry: Inquiry, pinned: Pinned, hashes: bool
) -> dict[Place, Solution | NoSet] | Blocked | Absence:
    narrowing = pinned.options.narrowing
    outcomes: dict[Place, Solution | NoSet] = {}
    exact = [
        narrowing.of(entry.name)
        .on(entry.day)
        ._replace(
            variants=(entry.variant,) if entry.variant else pinned.variants,
            constraints=(entry.bare,),
        )
        for entry in pinned.entries
        if entry.day
    ]
    is_narrow = narrowing.pythons and narrowing.platforms
    located = {entry.bare for entry in pinned.entries if entry.wheel}
    inquiry.gaps.names.update(_unknown_files(inquiry, pinned))
    wide = [one for one in exact if not is_narrow and one.pin not in located]
    if doubts := list(filter(None, [search_widely(inquiry, one) for one in wide])):
        return doubts[0]
    for place in dict.fromkeys(p for one in exact for p in pinned.places(inquiry.evidence, one)):
        constraints = [entry.bare for entry in place.entries if entry.specifier]
        resolver = resolver_for(inquiry, place, constraints, strict=True)
        own = (
            requirement.day
            for requirement in constraints
            if requirement.name == resolver.first_package
        )
        if day := next(filter(None, own), None):
            outcome = resolver.on(day)
            if isinstance(outcome, NoSet) and _must_not_be_skipped(outcome, narrowing):
                return Blocked(outcome, None, None, [])
            outcomes[place] = outcome if isinstance(outcome, NoSet) else _solved(resolver, outcome)
    sets = [one.found for one in outcomes.values() if isinstance(one, Solution)]
    # A file is for years, so each of its wheels is asked for now.
    inquiry.gaps.unchecked.update(record.path for found in sets for record in found.records)
    need_hashes(inquiry, sets if hashes else ())
    return outcomes or inquiry.evidence.absence(exact[0])


def _solved(resolver: Resolver, found: Resolution) -> Solution:
    pins = {record.wheel.package: resolver.candidates.pins(record) for record in found.records}
    requires = {name: [p.name for p in own.applicable] if own else [] for name, own in pins.items()}
    return Solution(found, requires)


def _unknown_files(inquiry: Inquiry, pinned: Pinned) -> Iterator[WheelPath]:
    for entry in pinned.entries:
        wanted = Selection(packages=(entry.name,), constraints=(entry.bare,)).on(entry.day)
        if entry.wheel and entry.wheel not in (r.path for r in inquiry.reader.records(wanted)):
            yield entry.wheel


def _must_not_be_skipped(no_set: NoSet, narrowing: Selection) -> bool:
    if narrowing.pythons and narrowing.platforms:
        return True
    is_unread = isinstance(no_set.cause, Absent) and no_set.cause.absence.ground == "page unread"
    return is_unread or isinstance(no_set.cause, Unverified | Unconfirmed)


def _was_never_built(no_set: NoSet) -> bool:
    return no_set.obstacle == "none"


def _machine(target: Target) -> tuple[Python, Platform]:
    return target.python, target.platform


def _markable(
    outcomes: dict[Place, Solution | NoSet],
) -> tuple[dict[Place, Solution | NoSet], list[Python]]:
    """Of the targets that share a marker, the first: an ordinary Python before a free-threaded."""
    kept: dict[tuple[str, str], Place] = {}
    unmarkable = set()
    for place in sorted(outcomes, key=lambda place: place.target.python.free_threaded):
        is_kept = kept.setdefault((marker_for([place.target]), place.group), place) is place
        if not is_kept and isinstance(outcomes[place], Solution):
            unmarkable.add(place.target.python)
    return {place: outcomes[place] for place in kept.values()}, sorted(unmarkable)
