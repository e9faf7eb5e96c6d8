"""Adding to a file the URLs that its pins need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from crawler.formats.markers import marker_for, platform_markers
from crawler.model.absence import Absence
from crawler.model.names import WheelPath
from crawler.model.selection import Limit, Selection
from crawler.model.settings import Settings
from crawler.model.tags import Platform, Python
from crawler.model.target import Target
from crawler.operations.answering import Inquiry, answer
from crawler.operations.pin_targets import Pinned, Place, resolver_for, search_widely
from crawler.operations.resolve import need_hashes
from crawler.pin_files.entries import Addition, Entry, Mending, both, is_decided_by_target
from crawler.resolve.links import find_links_of, url_of
from crawler.resolve.outcomes import (
    Absent,
    Blocked,
    NoSet,
    Outcome,
    Resolution,
    Unconfirmed,
    Unverified,
    resolved,
)


class Mended(NamedTuple):
    text: str
    targets: list[Target]
    left_out: list[NoSet]  # Targets that some pin was built for, but that have no set.
    free_threaded: list[Python]  # Left out too, as no marker tells them from the ordinary ones.
    sets: list[Resolution]


def mend(settings: Settings, pinned: Pinned) -> Mended | Blocked | Absence:
    hashes = pinned.options.hashes or pinned.file.checks_hashes
    names = Selection(variants=pinned.variants)
    found = answer(settings, names, lambda inquiry: _resolve(inquiry, pinned, hashes))
    if not isinstance(found, dict):
        return found
    outcomes, unmarkable = _markable(found)
    # An environment that one extra cannot have would stop the whole project from locking.
    failed = {_machine(o.target): o for o in outcomes.values() if isinstance(o, NoSet)}
    sets = {
        p: o
        for p, o in outcomes.items()
        if isinstance(o, Resolution) and _machine(o.target) not in failed
    }
    if not sets:
        return Blocked(next(iter(failed.values())), None, None, [])
    targets = list(dict.fromkeys(place.target for place in sets))
    mending = Mending(
        additions=_additions(sets, hashes),
        find_links=find_links_of(sets.values()),
        environments=platform_markers(targets),
        options=pinned.options,
    )
    left_out = [no_set for no_set in failed.values() if not _was_never_built(no_set)]
    return Mended(pinned.file.mended(mending), targets, left_out, unmarkable, list(sets.values()))


def _resolve(
    inquiry: Inquiry, pinned: Pinned, hashes: bool
) -> dict[Place, Outcome] | Blocked | Absence:
    narrowing, outcomes = pinned.options.narrowing, {}
    exact = [
        narrowing.of(limit.package)
        .on(limit.day)
        ._replace(variants=(variant,) if variant else pinned.variants, limits=(limit,))
        for limit, _, variant, *_ in pinned.entries
        if limit.day
    ]
    is_narrow = narrowing.pythons and narrowing.platforms
    located = {entry.limit for entry in pinned.entries if entry.wheel}
    inquiry.gaps.names.update(_unknown_files(inquiry, pinned))
    wide = [one for one in exact if not is_narrow and one.pin not in located]
    if doubts := list(filter(None, [search_widely(inquiry, one) for one in wide])):
        return doubts[0]
    for place in dict.fromkeys(p for one in exact for p in pinned.places(inquiry.evidence, one)):
        limits = [entry.limit for entry in place.entries if entry.limit.specifier]
        resolver = resolver_for(inquiry, place, limits, strict=True)
        own = (limit.day for limit in limits if limit.package == resolver.first_package)
        if day := next(filter(None, own), None):
            outcomes[place] = outcome = resolver.on(day)
            if isinstance(outcome, NoSet) and _must_not_be_skipped(outcome, narrowing):
                return Blocked(outcome, None, None, [])
    # A file is for years, so each of its wheels is asked for now.
    inquiry.gaps.unchecked.update(
        r.path for found in resolved(outcomes.values()) for r in found.records
    )
    need_hashes(inquiry, outcomes.values() if hashes else ())
    return outcomes or inquiry.evidence.absence(exact[0])


def _unknown_files(inquiry: Inquiry, pinned: Pinned) -> Iterator[WheelPath]:
    for entry in pinned.entries:
        wanted = Selection(packages=(entry.limit.package,), limits=(entry.limit,)).on(
            entry.limit.day
        )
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


def _markable(outcomes: dict[Place, Outcome]) -> tuple[dict[Place, Outcome], list[Python]]:
    """Of the targets that share a marker, the first: an ordinary Python before a free-threaded."""
    kept: dict[tuple[str, str], Place] = {}
    unmarkable = set()
    for place in sorted(outcomes, key=lambda place: place.target.python.free_threaded):
        is_kept = kept.setdefault((marker_for([place.target]), place.group), place) is place
        if not is_kept and isinstance(outcomes[place], Resolution):
            unmarkable.add(place.target.python)
    return {place: outcomes[place] for place in kept.values()}, sorted(unmarkable)


def _additions(sets: Mapping[Place, Resolution], hashes: bool) -> list[Addition]:
    targets: dict[Addition, list[Target]] = defaultdict(list)
    for place, found in sets.items():
        own = {entry.limit.package: entry for entry in place.entries}
        for record in found.records:
            entry = own.get(package := record.wheel.package, Entry(Limit(package, "")))
            marker = "" if is_decided_by_target(entry.marker) else entry.marker
            if not entry.url:
                targets[Addition(package, url_of(record, hashes), marker, entry.group)].append(
                    place.target
                )
    additions = [
        one._replace(marker=both(one.marker, marker_for(own))) for one, own in targets.items()
    ]
    order = list(dict.fromkeys(addition.package for addition in additions))
    return sorted(additions, key=lambda one: (order.index(one.package), one.group))
