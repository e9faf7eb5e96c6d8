"""The catalog, for programs."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from crawler.catalog.reader import Reader
from crawler.catalog.storage import catalog_path
from crawler.formats.days import each_day
from crawler.formats.selectors import (
    DateLike,
    Several,
    last_days,
    parse_date,
    parse_selection,
    parse_span,
)
from crawler.formats.target import one_target
from crawler.model import CORE_PACKAGES, Wheel
from crawler.resolve.sets import WheelSet, in_doubt

if TYPE_CHECKING:
    from crawler.resolve.resolver import Resolver


class Catalog:
    """Offline lookups. Values are spelled as on the command line, or are dates and lists.

    Each call opens the file afresh and only reads it, so there is nothing to close, and a
    catalog can be shared between threads or used during a crawl.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        """With no path, the catalog is the one that the commands use."""
        self.path = catalog_path(path)

    def query(
        self,
        *,
        date: DateLike | None = None,
        start: DateLike | None = None,
        end: DateLike | None = None,
        last: int | None = None,
        latest: bool = False,
        package: Several = None,
        variant: Several = None,
        python: Several = None,
        platform: Several = None,
        state: Several = None,
    ) -> list[Wheel]:
        """The matching wheels, oldest first. If there are none, `covers` says what that proves."""
        selection = parse_selection(
            date=date,
            start=start,
            end=end,
            last=last,
            package=package,
            variant=variant,
            python=python,
            platform=platform,
            state=state,
        )
        with Reader(self.path) as reader:
            return reader.wheels(reader.narrow_to_latest(selection) if latest else selection)

    def covers(
        self,
        date: DateLike,
        *,
        package: Several = None,
        variant: Several = None,
        python: Several = None,
        platform: Several = None,
    ) -> bool:
        """Whether a listing or a probe has looked for these wheels on that day."""
        selection = parse_selection(
            package=package, variant=variant, python=python, platform=platform
        )
        with Reader(self.path) as reader:
            return reader.coverage(selection).covers(parse_date(date))

    def resolve(
        self,
        date: DateLike,
        *,
        variant: str,
        packages: Several = None,
        python: str | None = None,
        platform: str | None = None,
        strict: bool = False,
    ) -> WheelSet:
        """One day's set. Raises NotFoundError if there is none, and else CannotTellError."""
        with Reader(self.path) as reader:
            resolver = _resolver(reader, variant, packages, python, platform, strict)
            return resolver.require(parse_date(date))

    def resolve_range(
        self,
        start: DateLike,
        end: DateLike,
        *,
        variant: str,
        packages: Several = None,
        python: str | None = None,
        platform: str | None = None,
        strict: bool = False,
    ) -> list[WheelSet]:
        """The sets from `start` to `end` inclusive, oldest first.

        Days with none, or that the catalog cannot judge, are left out. An empty list is a known
        no: rather than return one in doubt, it raises CannotTellError.
        """
        days = each_day(*parse_span(start, end))
        with Reader(self.path) as reader:
            resolver = _resolver(reader, variant, packages, python, platform, strict)
            outcomes = list(map(resolver.on, days))
            sets = [outcome for outcome in outcomes if isinstance(outcome, WheelSet)]
            if not sets and (doubt := next(in_doubt(outcomes), None)):
                raise resolver.error(doubt)
            return sets

    def resolve_last(
        self,
        days: int,
        *,
        variant: str,
        packages: Several = None,
        python: str | None = None,
        platform: str | None = None,
        strict: bool = False,
    ) -> list[WheelSet]:
        """The sets of that many days before today."""
        return self.resolve_range(
            *last_days(days),
            variant=variant,
            packages=packages,
            python=python,
            platform=platform,
            strict=strict,
        )


def _resolver(
    reader: Reader,
    variant: str,
    packages: Several,
    python: str | None,
    platform: str | None,
    strict: bool,
) -> Resolver:
    from crawler.resolve.resolver import Resolver  # Lookups must work without packaging.

    selection = parse_selection(package=packages, variant=variant, python=python, platform=platform)
    return Resolver(
        reader, one_target(selection), selection.packages or CORE_PACKAGES, strict=strict
    )
