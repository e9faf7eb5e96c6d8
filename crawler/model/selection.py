"""Which wheels a question is about."""

import datetime as dt
from collections.abc import Sequence
from typing import NamedTuple

from crawler.model.builds import Nightly, Release
from crawler.model.days import each_day, utc_today
from crawler.model.names import Channel
from crawler.model.packages import CORE_PACKAGES
from crawler.model.requirements import Requirement
from crawler.model.tags import Platform, Python
from crawler.model.variants import variant_spellings
from crawler.model.wheel import State


class Selection(NamedTuple):
    """A filter on wheels, by day, package, variant, tags and state. An empty field means any."""

    first: dt.date | None = None
    last: dt.date | None = None
    packages: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    pythons: tuple[Python, ...] = ()
    platforms: tuple[Platform, ...] = ()
    states: tuple[State, ...] = ()
    constraints: tuple[Requirement, ...] = ()
    channel: Channel = "nightly"  # Never any: the channels do not mix.
    release: str | None = None  # The first package's public version, outside the nightly channel.

    @property
    def build(self) -> Nightly | Release | None:
        """The one release or day that is selected, if it is just one."""
        if self.channel != "nightly":
            return Release(self.release, self.channel) if self.release else None
        return Nightly(self.first) if self.first and self.first == self.last else None

    @property
    def folders(self) -> tuple[str, ...]:
        """Every spelling that the selected variants' folders may have."""
        return tuple(name for variant in self.variants for name in variant_spellings(variant))

    @property
    def first_package(self) -> str:
        """The package whose build date is the day's."""
        return next(iter(self.packages), "torch")

    @property
    def is_narrow(self) -> bool:
        return bool(self.variants or self.pythons or self.platforms)

    @property
    def is_one_target(self) -> bool:
        return len(self.variants) == len(self.pythons) == len(self.platforms) == 1

    @property
    def pin(self) -> Requirement | None:
        """The exact nightly, if that is all that is selected."""
        own = (constraint for constraint in self.constraints if self.packages == (constraint.name,))
        return next((constraint for constraint in own if constraint.day), None)

    def days(self) -> list[dt.date]:
        """List the selected days.

        With no last day, they end today. With no first day, none can be named.
        """
        if not self.first:
            return []
        return each_day(self.first, self.last or max(self.first, utc_today()))

    def includes(self, day: dt.date) -> bool:
        return (self.first or day) <= day <= (self.last or day)

    def on(self, day: dt.date | None) -> "Selection":
        return self.between(day, day)

    def between(self, first: dt.date | None, last: dt.date | None) -> "Selection":
        return self._replace(first=first, last=last)

    def of(self, *packages: str) -> "Selection":
        return self._replace(packages=packages)

    def or_core_packages(self) -> "Selection":
        return self.of(*self.packages or CORE_PACKAGES)

    def accepts_variant(self, variant: str | None) -> bool:
        return not self.variants or variant is None or variant in self.folders

    def accepts_tags(self, python: str, abi: str, platform: str) -> bool:
        return (not self.pythons or any(p.rank(python, abi) for p in self.pythons)) and (
            not self.platforms or any(p.rank(platform) for p in self.platforms)
        )


def spanning(selections: Sequence[Selection]) -> Selection:
    """Return the narrowest selection that includes all of these. Each has both its days."""
    days = [day for one in selections for day in (one.first, one.last) if day]
    return Selection(
        first=min(days, default=None),
        last=max(days, default=None),
        packages=tuple(dict.fromkeys(name for one in selections for name in one.packages)),
        variants=tuple(dict.fromkeys(name for one in selections for name in one.variants)),
        pythons=tuple(dict.fromkeys(python for one in selections for python in one.pythons)),
        platforms=tuple(dict.fromkeys(name for one in selections for name in one.platforms)),
    )
