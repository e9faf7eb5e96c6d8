"""The catalog as one target sees it: only the wheels that it can install, and their pins."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from crawler.catalog.reader import Reader
from crawler.formats.pins import Pins, pins_for, satisfies
from crawler.model.names import local_version, numbers_in, public_version
from crawler.model.packages import VARIANT_NEUTRAL_PACKAGES
from crawler.model.selection import Selection
from crawler.model.target import Target, marker_environment
from crawler.model.variants import plain_variant
from crawler.model.wheel import Record


class _Needs(NamedTuple):
    pins: Pins
    requires_python: str | None


class Candidates:
    """Each package is loaded once for all days, so a range costs little more than one day."""

    def __init__(self, reader: Reader, target: Target) -> None:
        self.reader = reader
        self.target = target
        self._environment = marker_environment(target.python, target.platform)
        self._by_day: dict[str, dict[dt.date | None, list[Record]]] = {}
        self._needs_by_id: dict[int, _Needs] = {}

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
            records = self.reader.records(self.selection(package)._replace(variants=variants))
            days = defaultdict(list)
            for record in self.best_first(filter(self._suits_variant, records)):
                days[record.wheel.date].append(record)
            self._by_day[package] = dict(days)
        return self._by_day[package]

    def on(self, package: str, day: dt.date) -> list[Record]:
        return self.by_day(package).get(day, [])

    def days(self, package: str) -> list[dt.date]:
        return sorted(day for day in self.by_day(package) if day)

    def best_first(self, records: Iterable[Record]) -> list[Record]:
        return sorted(records, key=self._preference, reverse=True)

    def pins(self, record: Record) -> Pins | None:
        """None until the wheel's metadata has been read."""
        return self._needs(record.metadata_id).pins if record.metadata_id else None

    def unmet_python(self, record: Record) -> str | None:
        """The wheel's Requires-Python, if it rules the target out."""
        wanted = self._needs(record.metadata_id).requires_python if record.metadata_id else None
        python = self.target.python
        # With no micro version given, any release of the series will do.
        versions = (
            f"{python.major}.{python.minor}.{n}" for n in {python.micro, python.micro or 99}
        )
        return wanted if wanted and not any(satisfies(v, wanted) for v in versions) else None

    def _needs(self, metadata_id: int) -> _Needs:
        if metadata_id not in self._needs_by_id:
            requires, requires_python = self.reader.dependencies(metadata_id)
            pins = pins_for(requires, self._environment)
            self._needs_by_id[metadata_id] = _Needs(pins, requires_python)
        return self._needs_by_id[metadata_id]

    def _suits_variant(self, record: Record) -> bool:
        """A top-level file belongs to every variant, unless its version names another."""
        wheel = record.wheel
        if wheel.variant or wheel.package in VARIANT_NEUTRAL_PACKAGES:
            return True
        named = plain_variant(local_version(wheel.version))
        return named in (None, plain_variant(self.target.variant))

    def _preference(self, record: Record) -> tuple[object, ...]:
        wheel = record.wheel
        return (
            wheel.state != "unchecked",
            wheel.variant not in (None, "cpu") or wheel.variant == self.target.variant,
            numbers_in(public_version(wheel.version)),
            self.target.python.rank(wheel.python, wheel.abi),
            self.target.platform.rank(wheel.platform),
            wheel.url,
        )
