"""Which days the catalog can speak for."""

import datetime as dt
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from crawler.formats.days import Span
from crawler.formats.names import variant_spellings
from crawler.formats.selectors import Selection, parse_platform
from crawler.formats.tags import Platform, Python


class Scope(NamedTuple):
    """The wheels that a listing or a probe looked for. An empty field means any."""

    package: str
    variant: str = ""
    python: str = ""
    platform: str = ""
    source: str = "listing"

    def includes(
        self, package: str, variant: str | None, python: Python | None, platform: Platform | None
    ) -> bool:
        return (
            self.package == package
            and (not self.variant or variant in variant_spellings(self.variant))
            and self.python in ("", str(python))
            and (
                not self.platform
                or (platform is not None and parse_platform(self.platform).includes(platform))
            )
        )


def probe_scopes(selection: Selection) -> list[Scope]:
    parts = ([str(value) for value in values] or [""] for values in selection[2:6])
    return [Scope._make((*combination, "probe")) for combination in product(*parts)]


class Coverage:
    """The covered days of one selection: those on which every part of it was looked for."""

    def __init__(self, records: Iterable[tuple[Scope, Span]], selection: Selection) -> None:
        records = list(records)
        parts = product(
            selection.packages or ("torch",),
            selection.variants or (None,),
            selection.pythons or (None,),
            selection.platforms or (None,),
        )
        self._parts = [
            [(scope.source, *span) for scope, span in records if scope.includes(*part)]
            for part in parts
        ]

    def covers(self, day: dt.date) -> bool:
        return all(any(first <= day <= last for _, first, last in part) for part in self._parts)

    def was_listed(self, day: dt.date) -> bool:
        """Whether listings alone cover the day, which is stronger evidence than probing."""
        return all(
            any(source == "listing" and first <= day <= last for source, first, last in part)
            for part in self._parts
        )
