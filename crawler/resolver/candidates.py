"""The catalog as one target sees it: only the wheels that it can install, and their pins."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from crawler.catalog.evidence import Evidence, WheelSource
from crawler.model.builds import BuildId
from crawler.model.days import tomorrow
from crawler.model.gaps import Gaps
from crawler.model.metadata import Evaluated, accepts_python, evaluate_requirements
from crawler.model.names import local_version, normalize_name, numbers_in, public_version
from crawler.model.packages import VARIANT_NEUTRAL_PACKAGES
from crawler.model.requirements import Requirement
from crawler.model.selection import Selection
from crawler.model.tags import Platform, Python, platform_of_tag
from crawler.model.target import Target, marker_environment
from crawler.model.urls import UPSTREAM_INDEX
from crawler.model.variants import plain_variant, variant_named_by
from crawler.model.wheel import Dependencies, Record, Wheel


class Needs(NamedTuple):
    pins: Evaluated
    unmet_python: str | None  # The wheel's Requires-Python, if it rules the target out.


_UNREAD = Needs(Evaluated((), ()), None)


@lru_cache(maxsize=2**14)
def _needs_of(dependencies: Dependencies, python: Python, platform: Platform) -> Needs:
    """Wheels of many days and variants say the same."""
    requires, wanted = dependencies
    is_met = not wanted or accepts_python(python, wanted)
    return Needs(
        evaluate_requirements(requires, marker_environment(python, platform)),
        None if is_met else wanted,
    )


class Candidates:
    """Each package is loaded once for all days, so a range costs little more than one day."""

    def __init__(self, source: WheelSource, target: Target) -> None:
        self._source = source
        self.target = target
        self._by_day: dict[str, dict[dt.date | None, list[Record]]] = {}
        self._too_new: dict[tuple[str, dt.date | None], Platform | None] = {}
        self.needs = cache(self._read_needs)
        self.days = cache(self._days)

    def selection(self, package: str) -> Selection:
        """Where the package's builds for this target would be."""
        selection = self.target.selection(package)
        return (
            selection._replace(variants=("cpu",))
            if package in VARIANT_NEUTRAL_PACKAGES
            else selection
        )

    def by_day(self, package: str) -> dict[dt.date | None, list[Record]]:
        """Best first within each day. Gone wheels are included."""
        if package not in self._by_day:
            variants = (self.target.variant, *self.selection(package).variants)
            machine = self.target.platform.machine
            wanted = self.selection(package)._replace(variants=variants, platforms=(machine,))
            days, limit = defaultdict(list), tomorrow()
            for record in self._source.records(wanted):
                if not suits_variant(record.wheel, self.target.variant):
                    continue
                day, tag = record.wheel.date, record.wheel.platform
                if not self.target.platform.rank(tag):
                    self._too_new[package, day] = platform_of_tag(tag)
                elif not day or day <= limit:
                    days[day].append(record)
            self._by_day[package] = {day: self.best_first(found) for day, found in days.items()}
        return self._by_day[package]

    def too_new(self, package: str, day: dt.date | None) -> Platform | None:
        """What a build for this machine needs, if the target's C library or macOS is too old."""
        self.by_day(package)
        return self._too_new.get((package, day))

    def on(self, package: str, day: dt.date) -> list[Record]:
        return self.by_day(package).get(day, [])

    def of(self, package: str, build: BuildId) -> list[Record]:
        """Return the package's wheels that belong to the build, best first."""
        return self.on(package, build.day)

    def _days(self, package: str) -> tuple[dt.date, ...]:
        return tuple(sorted(filter(None, self.by_day(package))))

    def best_first(self, records: list[Record]) -> list[Record]:
        return sorted(records, key=self._preference, reverse=True) if len(records) > 1 else records

    def pins(self, record: Record) -> Evaluated | None:
        """None until the wheel's metadata has been read."""
        return self.needs(record.metadata_id).pins if record.metadata_id else None

    def _read_needs(self, metadata_id: int | None) -> Needs:
        if not metadata_id:
            return _UNREAD
        return _needs_of(
            self._source.dependencies(metadata_id), self.target.python, self.target.platform
        )

    def _preference(self, record: Record) -> tuple[object, ...]:
        wheel = record.wheel
        return (
            not record.yanked,
            record.is_kept,
            wheel.state != "unchecked",
            wheel.variant not in (None, "cpu") or wheel.variant == self.target.variant,
            numbers_in(public_version(wheel.version)),
            self.target.python.rank(wheel.python, wheel.abi),
            self.target.platform.rank(wheel.platform),
            numbers_in(record.path.build),
            wheel.url,
        )


def suits_variant(wheel: Wheel, variant: str) -> bool:
    """A top-level file belongs to every variant, unless its version names another."""
    if wheel.variant or wheel.package in VARIANT_NEUTRAL_PACKAGES:
        return True
    return variant_named_by(local_version(wheel.version)) in (None, plain_variant(variant))


class Needed(NamedTuple):
    pages: tuple[str, ...] = ()
    unlocated: tuple[str, ...] = ()


@dataclass(frozen=True)
class OutsideLibraries:
    evidence: Evidence
    variant: str
    gaps: Gaps

    def needed_by(self, pins: Iterable[Requirement]) -> Needed:
        """Every such page, since what these libraries need in turn is not known."""
        if not (pinned := sorted({pin.name for pin in pins if _is_outside(pin.name)})):
            return Needed()
        linked = {normalize_name(n): n for n in self.evidence.folder_links(self.variant) or ()}
        if unlocated := tuple(name for name in pinned if name not in linked):
            self.gaps.folders.add(self.variant)
        root = self.evidence.reader.index_url() or UPSTREAM_INDEX
        names = sorted({*(linked[name] for name in linked if _is_outside(name)), *unlocated})
        return Needed(tuple(f"{root}{self.variant}/{name}/" for name in names), unlocated)


def _is_outside(package: str) -> bool:
    return package == "rocm" or package.startswith(("rocm-", "amd-"))
