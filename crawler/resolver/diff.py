"""Comparing nightlies: two days, or one pin over many."""

from __future__ import annotations

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import NamedTuple

from crawler.lookup.answer import Inquiry, answer
from crawler.model.absence import Absence
from crawler.model.days import Span
from crawler.model.requirements import Requirement
from crawler.model.selection import Selection
from crawler.model.sets import Diff, PinChange, VersionChange
from crawler.model.settings import Settings
from crawler.model.target import one_target
from crawler.model.wheel import Record
from crawler.resolver.candidates import Candidates
from crawler.resolver.outcomes import Blocked
from crawler.resolver.resolver import Resolver

Constraints = Mapping[str, str]  # By dependency; "" accepts any version.


class Stretch(NamedTuple):
    """Nightlies in a row that pin a dependency alike."""

    days: Span
    pins: Constraints


class PinHistory(NamedTuple):
    package: str
    dependency: str
    stretches: list[Stretch]
    unread: list[dt.date]
    uncovered: Absence | None
    pinned: set[str]  # Everything that the package pinned on any of the days.

    @property
    def unknown(self) -> list[dt.date]:
        return sorted((*self.unread, *(self.uncovered.uncovered if self.uncovered else ())))

    @property
    def is_certain(self) -> bool:
        """Days between two that pin alike are taken to pin the same; others could hide a change."""
        return all(any(s.days.includes(day) for s in self.stretches) for day in self.unknown)


def diff(
    settings: Settings, selection: Selection, before: dt.date, after: dt.date
) -> Diff | Blocked:
    target, packages = one_target(selection), selection.or_core_packages().packages

    def question(inquiry: Inquiry) -> Diff | Blocked:
        resolver = Resolver(inquiry.evidence, target, [selection.first_package], inquiry.gaps)
        candidates = resolver.candidates
        versions, changes, unread = [], [], []
        for package in packages:
            old, new = _builds(inquiry, candidates, package, (before, after))
            versions.append(VersionChange(package, _version(old), _version(new)))
            if (moved := changes_between(candidates, old, new)) is not None:
                changes += moved
            elif old and new:
                unread.append(package)
        for day in (before, after):
            is_built = candidates.on(resolver.first_package, day)
            if not is_built and isinstance(blocked := resolver.explained(day), Blocked):
                return blocked
        return Diff(before, after, tuple(versions), tuple(changes), tuple(unread))

    return answer(settings, selection, question)


def pin_history(settings: Settings, selection: Selection, dependency: str) -> PinHistory:
    target, package = one_target(selection), selection.first_package

    def question(inquiry: Inquiry) -> PinHistory:
        candidates = Candidates(inquiry.reader, target)
        days = selection.days()
        builds = dict(zip(days, _builds(inquiry, candidates, package, days), strict=True))
        pins = {day: recorded_constraints(candidates, build) for day, build in builds.items()}
        known = {day: found for day, found in pins.items() if found is not None}
        unbuilt = [day for day, build in builds.items() if not build]
        if doubt := inquiry.evidence.doubt_about(candidates.selection(package), unbuilt):
            inquiry.gaps.need_days(doubt)
        return PinHistory(
            package=package,
            dependency=dependency,
            stretches=_stretches(known, dependency),
            unread=[day for day, build in builds.items() if build and day not in known],
            uncovered=doubt,
            pinned={name for found in known.values() for name in found},
        )

    return answer(settings, selection, question)


def _builds(
    inquiry: Inquiry, candidates: Candidates, package: str, days: Iterable[dt.date]
) -> list[Record | None]:
    builds = [build_of(candidates, package, day) for day in days]
    inquiry.gaps.metadata.update(r.path for r in builds if r and not r.metadata_id)
    if not inquiry.evidence.has_read_pages(candidates.selection(package)):
        inquiry.gaps.need_pages([package], (candidates.target.variant,))
    return builds


def _version(build: Record | None) -> str | None:
    return build.wheel.version if build else None


def _stretches(known: Mapping[dt.date, Constraints], dependency: str) -> list[Stretch]:
    runs = groupby(known, key=lambda day: matching(known[day], dependency))
    stretches = ((list(days), pins) for pins, days in runs)
    return [Stretch(Span(min(days), max(days)), pins) for days, pins in stretches]


def build_of(candidates: Candidates, package: str, day: dt.date) -> Record | None:
    """The day's wheel. Even a gone one will do, as its record still tells what it pinned."""
    records = candidates.on(package, day)
    return max(records, key=lambda r: r.wheel.state != "gone" or bool(r.metadata_id), default=None)


def _constraints_of(pins: Iterable[Requirement]) -> Constraints:
    by_name = defaultdict(list)
    for pin in pins:
        by_name[pin.name].append(pin.constraint)
    return {name: ",".join(sorted(filter(None, parts))) for name, parts in by_name.items()}


def recorded_constraints(candidates: Candidates, record: Record | None) -> Constraints | None:
    """None if not all are known, since one that cannot be read would look removed."""
    pins = candidates.pins(record) if record else None
    return _constraints_of(pins.applicable) if pins and not pins.unreadable else None


def changes_between(
    candidates: Candidates, old: Record | None, new: Record | None
) -> list[PinChange] | None:
    """None unless the pins of both are known."""
    before, after = recorded_constraints(candidates, old), recorded_constraints(candidates, new)
    if not new or before is None or after is None:
        return None
    return [
        PinChange(
            new.wheel.package,
            name,
            "added" if name not in before else "removed" if name not in after else "moved",
            before.get(name),
            after.get(name),
        )
        for name in sorted({*before, *after})
        if before.get(name) != after.get(name)
    ]


def matching(constraints: Constraints, dependency: str) -> Constraints:
    """`nccl` finds nvidia-nccl-cu12 and -cu13, and `cublas` the cuda-toolkit pin that brings it."""
    return {
        name: constraint
        for name, constraint in constraints.items()
        if f"-{dependency}-" in f"-{name}-"
        or re.match(rf"\[([^]]*,)?{re.escape(dependency)}[],]", constraint)
    }
