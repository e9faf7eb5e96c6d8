"""What `pin` asks of each kind of file that it edits, and the values that it passes to them."""

from __future__ import annotations

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from crawler.manifests.markers import all_of, marker_for
from crawler.manifests.pin_block import SIGNATURE
from crawler.manifests.requirements import ParsedRequirement
from crawler.model.requirements import Requirement
from crawler.model.selection import Selection
from crawler.model.selectors import parse_selection
from crawler.model.target import Target


class PinOptions(NamedTuple):
    """They are noted in the file, so that mending it again gives the same."""

    narrowing: Selection = Selection()
    hashes: bool = False

    def __str__(self) -> str:
        narrowing = self.narrowing
        lists = {
            "variant": narrowing.variants,
            "python": narrowing.pythons,
            "platform": narrowing.platforms,
        }
        words = [
            f"--{name} {','.join(map(str, values))}" for name, values in lists.items() if values
        ]
        return " ".join((SIGNATURE, *words, *(["--hashes"] if self.hashes else [])))

    @classmethod
    def parse(cls, line: str) -> PinOptions:
        named = dict(re.findall(r"--(variant|python|platform) ([\w.,-]+)", line))
        lists = {name: named.get(name) for name in ("variant", "python", "platform")}
        narrowing = parse_selection(
            variant=lists["variant"], python=lists["python"], platform=lists["platform"]
        )
        return cls(narrowing, "--hashes" in line)

    def over(self, noted: PinOptions) -> PinOptions:
        ours, theirs = self.narrowing, noted.narrowing
        narrowing = Selection(
            variants=ours.variants or theirs.variants,
            pythons=ours.pythons or theirs.pythons,
            platforms=ours.platforms or theirs.platforms,
        )
        return PinOptions(narrowing, self.hashes or noted.hashes)


class WheelUrls(NamedTuple):
    """The set for one target, with one of a project's extras or groups."""

    target: Target
    group: str
    urls: Mapping[str, str]  # By package.
    find_links: Sequence[str]


class Addition(NamedTuple):
    """A URL that the file needs, and where."""

    package: str
    url: str
    marker: str
    group: str = ""


class Move(NamedTuple):
    to: Requirement | None  # None drops the pin.
    url: str | None = None


class Moves(NamedTuple):
    """How the pins change on the way to another day."""

    day: dt.date
    pins: Mapping[tuple[Requirement, str | None], Move]  # By an entry's limit and URL.
    variants: Mapping[str, str]  # The new one, by the old.

    def of(self, entry: ParsedRequirement | None) -> Move | None:
        return self.pins.get((entry.bare, entry.url)) if entry else None


class PinFile(Protocol):
    text: str  # The user's own, without what an earlier mending added.
    options: PinOptions
    checks_hashes: bool

    @property
    def entries(self) -> list[ParsedRequirement]: ...

    @property
    def index_variants(self) -> list[str]:
        """The variants of its indexes, for the entries that name none."""

    def entries_for(self, target: Target, group: str) -> list[ParsedRequirement] | None:
        """Those that apply there, each with its variant. None if the file rules the target out."""

    def moved(self, moves: Moves) -> PinFile: ...

    def mended(self, sets: Sequence[WheelUrls], options: PinOptions) -> str: ...


def additions_for(file: PinFile, sets: Iterable[WheelUrls]) -> list[Addition]:
    """Each URL once, with a marker for the targets that take it. The file's own are left out."""
    targets: dict[Addition, list[Target]] = defaultdict(list)
    for target, group, urls, _ in sets:
        own = {entry.name: entry for entry in file.entries_for(target, group) or ()}
        for package, url in urls.items():
            entry = own.get(package, ParsedRequirement(package))
            marker = "" if _is_decided_by_target(entry.marker) else entry.marker
            if not entry.url:
                targets[Addition(package, url, marker, entry.group)].append(target)
    additions = [
        one._replace(marker=all_of(one.marker, marker_for(own))) for one, own in targets.items()
    ]
    order = list(dict.fromkeys(addition.package for addition in additions))
    return sorted(additions, key=lambda one: (order.index(one.package), one.group))


def _is_decided_by_target(marker: str) -> bool:
    return not re.search(
        "platform_release|platform_version|python_full_version|implementation", marker
    )
