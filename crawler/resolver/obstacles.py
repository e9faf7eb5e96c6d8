"""Why a day has no set, as far as the evidence shows, and what would tell more."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from crawler.catalog.evidence import Evidence
from crawler.model.absence import Absence, Remedy
from crawler.model.days import ONE_DAY, each_day, utc_today
from crawler.model.gaps import Gaps
from crawler.model.names import build_date
from crawler.model.requirements import Requirement
from crawler.resolver.candidates import Candidates
from crawler.resolver.outcomes import Absent, Demand, NoSet, Obstacle

# A companion pins the newest torch at its build, so it lags only across an outage of torch.
LONGEST_LAG = 14
_LATER_DAYS_WORTH_READING = (1, 2, 3)
_TIMELESS = ("undated", "never built")


@dataclass(frozen=True)
class Obstacles:
    candidates: Candidates
    evidence: Evidence
    gaps: Gaps
    packages: Sequence[str]
    strict: bool

    def absent(self, name: str, day: dt.date, exact: Demand | None, obstacle: Obstacle) -> NoSet:
        """For a package with no wheel at all. `exact` is the pin that asks for one."""
        candidates = self.candidates
        built = build_date(name, exact.pin.version or "") if exact else day
        selection = candidates.selection(name).on(built)
        if exact and built:
            selection = selection._replace(constraints=(Requirement(name, exact.pin.specifier),))
        if not exact and candidates.by_day(name) and not candidates.days(name):
            absence = Absence(selection, "undated")
        else:
            absence = self.evidence.absence(selection, as_of=day)
        if not absence.is_certain:
            obstacle = "uncovered"
            self._note_gap(absence, day)
        cause = Absent(absence, exact, candidates.too_new(name, built))
        return NoSet(day, candidates.target, obstacle, name, cause, self._for_all(absence.remedy))

    def with_later_days(self, verdict: NoSet, *, by_date_alone: bool) -> NoSet:
        """A companion that is built later can pin this day's torch, until there is a newer."""
        name, day = verdict.package, verdict.date
        if isinstance(verdict.cause, Absent) and verdict.cause.absence.ground in _TIMELESS:
            return verdict
        unread = [
            record.path
            for lag in _LATER_DAYS_WORTH_READING
            for record in self.candidates.on(name, day + lag * ONE_DAY)
            if not record.metadata_id and record.wheel.state != "gone"
        ]
        self.gaps.metadata.update(unread)
        if unread:
            obstacle = verdict.obstacle if by_date_alone and not self.strict else "unread"
            return verdict._replace(obstacle=obstacle, later="unread", remedy=self.going_online())
        first, *_ = self.packages
        for later in each_day(day + ONE_DAY, day + LONGEST_LAG * ONE_DAY):
            if self.candidates.on(name, later):
                break
            if doubt := self.evidence.doubt(self.candidates.selection(name).on(later)):
                self._note_gap(doubt, later)
                remedy = self._for_all(doubt.remedy) if later <= utc_today() else Remedy("wait")
                return verdict._replace(obstacle="uncovered", later=later, remedy=remedy)
            if self.candidates.on(first, later):
                break
        return verdict

    def going_online(self) -> Remedy | None:
        return None if self.gaps.were_tried else Remedy("online")

    def _note_gap(self, doubt: Absence, day: dt.date) -> None:
        if not self.evidence.has_read_pages(doubt.selection, since=day + ONE_DAY):
            self.gaps.need_pages(doubt.selection.packages, (self.candidates.target.variant,))
        self.gaps.need_days(doubt)
        for name in self.packages if not doubt.selection.pin and doubt.selection.first else ():
            selection = self.candidates.selection(name).on(
                day
            )  # Or each would be a run of its own.
            if not self.candidates.on(name, day) and (own := self.evidence.doubt(selection)):
                self.gaps.need_days(own)

    def _for_all(self, remedy: Remedy | None) -> Remedy | None:
        """One probe for all the packages that it suits, or each would block in its turn."""
        if remedy and remedy.action == "online":
            return self.going_online()
        if not remedy or remedy.action != "probe":
            return remedy
        own, selection_of = remedy.selection, self.candidates.selection
        alike = (name for name in self.packages if selection_of(name).variants == own.variants)
        return remedy._replace(selection=own.of(*dict.fromkeys((*alike, *own.packages))))
