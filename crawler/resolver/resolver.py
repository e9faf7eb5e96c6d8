"""Sets of wheels for one target: on a day, and near a day."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Sequence
from itertools import chain

from crawler.catalog.evidence import Evidence
from crawler.model.gaps import Gaps
from crawler.model.packages import TORCH_FAMILY
from crawler.model.requirements import Requirement
from crawler.model.target import Target
from crawler.resolver.candidates import Candidates, OutsideLibraries
from crawler.resolver.obstacles import Obstacles
from crawler.resolver.outcomes import (
    Blocked,
    NoSet,
    Outcome,
    Resolution,
    Unconfirmed,
    Unverified,
)
from crawler.resolver.solver import Picks, Solver


class Resolver:
    """With `strict`, a set that is matched by date alone counts as not known.

    `gaps` gathers what would have improved the answers given so far.
    """

    def __init__(
        self,
        evidence: Evidence,
        target: Target,
        packages: Sequence[str],
        gaps: Gaps,
        *,
        strict: bool = False,
        constraints: Sequence[Requirement] = (),
    ) -> None:
        self.evidence = evidence
        self.target = target
        self.packages = tuple(packages)
        self.first_package, *_ = packages
        self.candidates = Candidates(evidence.source, target)
        self._gaps = gaps
        self._obstacles = Obstacles(self.candidates, evidence, gaps, self.packages, strict)
        self._solver = Solver(self._obstacles, constraints)
        self._is_pinned = any(
            constraint.name == self.first_package and constraint.day for constraint in constraints
        )
        self._libraries = OutsideLibraries(evidence, target.variant, gaps)
        self._strict = strict
        self._constraints = constraints
        self._outcomes: dict[dt.date, Outcome] = {}

    def with_package(self, package: str) -> Resolver:
        packages = (*self.packages, package)
        return Resolver(
            self.evidence, self.target, packages, self._gaps, constraints=self._constraints
        )

    def on(self, day: dt.date) -> Outcome:
        if day not in self._outcomes:
            picks = self._solver.solve(day)
            self._outcomes[day] = picks if isinstance(picks, NoSet) else self._as_set(day, picks)
        return self._outcomes[day]

    def explained(self, day: dt.date) -> Resolution | Blocked:
        outcome = self.on(day)
        if isinstance(outcome, Resolution):
            return outcome
        days = [] if self._is_pinned else self.days()
        with self._gaps.ignoring():  # Other days are only a hint, and not worth fetching.
            before = self.first_working(d for d in reversed(days) if d < day)
            after = self.first_working(d for d in days if d > day)
        of_day = self.candidates.selection(outcome.package).on(day)
        unverified = tuple(d for d in (before, after) if d and not self.is_verified(d))
        pythons = self.evidence.reader.other_pythons(of_day)
        return Blocked(outcome, before, after, pythons, unverified)

    def days(self) -> Sequence[dt.date]:
        """The days on which the first package was built, which are all that can have a set."""
        return self.candidates.days(self.first_package)

    def works(self, day: dt.date) -> bool:
        return isinstance(self.on(day), Resolution)

    def first_working(self, days: Iterable[dt.date]) -> dt.date | None:
        return next(filter(self.works, days), None)

    def is_verified(self, day: dt.date) -> bool:
        """Whether the day has a set whose wheels were seen, and whose pins were read."""
        found = self.on(day)
        return (
            isinstance(found, Resolution)
            and not found.unverified
            and all(wheel.state != "unchecked" for wheel in found.wheels)
        )

    def _as_set(self, day: dt.date, picks: Picks) -> Outcome:
        ordered = tuple([picks[name] for name in dict.fromkeys((*self.packages, *picks))])
        unread, unreadable, pins = [], [], list[Requirement]()
        for record, basis, _ in ordered:
            name = record.wheel.package
            if record.wheel.state == "unchecked":
                self._gaps.unchecked.add(record.path)
                if record.is_import_only and self._gaps.were_tried:
                    return NoSet(day, self.target, "uncovered", name, Unconfirmed(record.wheel))
            if basis == "earlier":
                self._note_nearer_day(name, day)
            if name not in self.packages and name not in TORCH_FAMILY:
                continue  # triton pins nothing on this index, so its metadata is not needed.
            if known := self.candidates.pins(record):
                pins += known.applicable
                unreadable += [name] if known.unreadable else []
            else:
                unread.append(name)
                self._gaps.metadata.add(record.path)
        libraries = self._libraries.needed_by(pins)
        if not (unread or unreadable or libraries.unlocated):
            return Resolution(day, self.target, ordered, None, libraries.pages)
        unverified = Unverified(tuple(unread), tuple(unreadable), libraries.unlocated)
        if self._strict:
            name, *_ = chain(*unverified)
            remedy = None if unverified.unreadable else self._obstacles.going_online()
            return NoSet(day, self.target, "unread", name, unverified, remedy)
        return Resolution(day, self.target, ordered, unverified, libraries.pages)

    def _note_nearer_day(self, package: str, day: dt.date) -> None:
        """An earlier day's wheel only stands in for one that probing might find."""
        if doubt := self.evidence.doubt(self.candidates.selection(package).on(day)):
            self._gaps.need_days(doubt)
