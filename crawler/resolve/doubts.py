"""Telling "there is no set" from "the catalog cannot tell", and naming what would tell."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from crawler.catalog.reader import Reader
from crawler.formats.names import build_date
from crawler.formats.pins import Pin
from crawler.formats.selectors import Selection
from crawler.formats.tags import Python, python_of_tags
from crawler.model import ONE_DAY, Gaps, utc_today
from crawler.resolve.sets import NoSet, Obstacle
from crawler.resolve.shelf import Shelf

READ_ONLINE = "--online, which reads metadata wherever the index still has it"
_LATER_DAYS_WORTH_READING = (1, 2, 3)


class Doubts:
    def __init__(self, shelf: Shelf, packages: Sequence[str], gaps: Gaps, strict: bool) -> None:
        self._shelf, self._packages, self._gaps, self._strict = shelf, packages, gaps, strict
        self._is_undated = cache(shelf.reader.is_undated)

    def missing(
        self, name: str, day: dt.date, exact: tuple[str, Pin] | None, obstacle: Obstacle
    ) -> NoSet:
        """For a package with no wheel at all. `exact` is who pins it, and the pin."""
        shelf = self._shelf
        wanted = f"{exact[0]} pins {exact[1]}, but " if exact else ""
        built = build_date(name, exact[1].exact or "") if exact else day
        if not exact and not shelf.days(name) and (shelf.by_day(name) or self._is_undated(name)):
            return NoSet(day, obstacle, name, f"{name} has no dated builds, and nothing pins it")
        if shelf.covers(name, built) if built else shelf.has_looked_for(name, day):
            found = "the index has no such wheel" if exact else f"no {name} was built or found"
            remedy = ""
            if built and not shelf.coverage(name).is_exhausted(built):
                remedy = self._probe(name, built)
            return NoSet(day, obstacle, name, f"{wanted}{found} for this target", remedy)
        if not shelf.has_looked_for(name, day + ONE_DAY):
            self._gaps.packages.add(name)
        if not built:
            reason = f"{wanted}the catalog has not read that package's page since"
            return NoSet(day, "uncovered", name, reason, f"torch-nightlies crawl --package {name}")
        reason = f"{wanted}the catalog does not cover {built} for {name}"
        return NoSet(day, "uncovered", name, reason, self._probe(name, built))

    def of_later_days(self, verdict: NoSet, *, by_date_alone: bool) -> NoSet:
        """A companion that is built later can still pin this day's torch."""
        name, following = verdict.package, verdict.date + ONE_DAY
        unread = [
            record.path
            for lag in _LATER_DAYS_WORTH_READING
            for record in self._shelf.on(name, verdict.date + lag * ONE_DAY)
            if not record.metadata_id and record.wheel.state != "gone"
        ]
        self._gaps.wheels.update(unread)
        if unread:
            reason = f"{verdict.reason}; a later {name} may fit, but its metadata has not been read"
            obstacle = verdict.obstacle if by_date_alone and not self._strict else "unread"
            return replace(verdict, obstacle=obstacle, reason=reason, remedy=READ_ONLINE)
        is_known = self._shelf.on(name, following) or self._shelf.covers(name, following)
        if is_known or following >= utc_today():
            return verdict
        reason = (
            f"{verdict.reason}; the next day's may fit, but the catalog does not cover {following}"
        )
        # A conflict shows that this companion lags. Otherwise there is no sign that it does.
        obstacle = "uncovered" if verdict.obstacle == "conflict" else verdict.obstacle
        remedy = self._probe(name, following)
        return replace(verdict, obstacle=obstacle, reason=reason, remedy=remedy)

    def _probe(self, name: str, day: dt.date) -> str:
        if day > utc_today():
            return ""
        own = self._shelf.selection(name)
        # One command for all the packages that it suits, or each would block in its turn.
        alike = (p for p in self._packages if self._shelf.selection(p).variants == own.variants)
        selection = own._replace(first=day, last=day, packages=tuple(dict.fromkeys((*alike, name))))
        return f"torch-nightlies probe {selection.as_options()}"


def other_pythons(reader: Reader, selection: Selection, python: Python) -> str:
    """A sentence to append, if the selection was built for other Pythons but not this one."""
    tags = reader.tags_with(selection._replace(pythons=()))
    built = sorted({found for tag in tags if (found := python_of_tags(*tag[:2]))})
    if not built or any(python.rank(*tag[:2]) for tag in tags):
        return ""
    return f" There are builds for Python {', '.join(map(str, built))}: choose one with --python."
