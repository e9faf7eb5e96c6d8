"""Wheels for many Pythons and platforms at once."""

from __future__ import annotations

from collections import defaultdict
from functools import cache

from crawler.catalog.reader import Reader
from crawler.model.selection import Selection
from crawler.model.wheel import Record


class Preloaded:
    """Reads a variant's wheels once, where asking for each target would pass over them each time.

    Of a selection, it heeds only the packages, the variants and the tags.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.dependencies = cache(reader.dependencies)
        self._by_tags = cache(self._load)

    def records(self, selection: Selection) -> list[Record]:
        groups = self._by_tags(Selection(None, None, selection.packages, selection.variants))
        return [one for tags in groups if selection.accepts_tags(*tags) for one in groups[tags]]

    def _load(self, selection: Selection) -> dict[tuple[str, str, str], list[Record]]:
        groups = defaultdict(list)
        for record in self._reader.records(selection):
            wheel = record.wheel
            groups[wheel.python, wheel.abi, wheel.platform].append(record)
        return groups
