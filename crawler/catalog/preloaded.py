"""Wheels for many targets at once."""

from __future__ import annotations

from collections import defaultdict
from functools import cache

from crawler.catalog.reader import Reader
from crawler.model.selection import Selection
from crawler.model.wheel import Record


class Preloaded:
    """Reads each package once, where asking for each target would pass over its rows each time.

    Of a selection, it heeds only the packages, the variants and the tags.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.dependencies = cache(reader.dependencies)
        self._groups = cache(self._load)

    def records(self, selection: Selection) -> list[Record]:
        return [
            record
            for package in selection.packages
            for variant, by_tags in self._groups(package).items()
            if selection.accepts_variant(variant)
            for tags, records in by_tags.items()
            if selection.accepts_tags(*tags)
            for record in records
        ]

    def _load(self, package: str) -> dict[str | None, dict[tuple[str, str, str], list[Record]]]:
        groups: dict[str | None, dict[tuple[str, str, str], list[Record]]] = {}
        for record in self._reader.records(Selection(packages=(package,))):
            wheel = record.wheel
            if wheel.variant not in groups:
                groups[wheel.variant] = defaultdict(list)
            groups[wheel.variant][wheel.python, wheel.abi, wheel.platform].append(record)
        return groups
