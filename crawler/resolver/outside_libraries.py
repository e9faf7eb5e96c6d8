"""ROCm's runtime libraries, which the index links to on AMD's host.

The public registry has an unrelated `rocm`, so an installer must be shown the index's pages. They
go as `--find-links`: as an extra index, the variant's folder would hide the public numpy from uv.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from crawler.catalog.evidence import Evidence
from crawler.model.gaps import Gaps
from crawler.model.names import normalize_name
from crawler.model.requirements import Pin
from crawler.model.urls import UPSTREAM_INDEX


class Needed(NamedTuple):
    pages: tuple[str, ...] = ()
    unlocated: tuple[str, ...] = ()


@dataclass(frozen=True)
class OutsideLibraries:
    evidence: Evidence
    variant: str
    gaps: Gaps

    def needed_by(self, pins: Iterable[Pin]) -> Needed:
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
