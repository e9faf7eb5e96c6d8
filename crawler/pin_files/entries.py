"""What the kinds of file have in common."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple, Protocol

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from crawler.formats.mentions import mention_of
from crawler.formats.selectors import parse_selection
from crawler.formats.urls import LinkScope
from crawler.formats.wheel_urls import parse_wheel_urls
from crawler.model.names import WheelPath, exact_version, local_version, normalize_name
from crawler.model.selection import Limit, Selection
from crawler.model.target import Target
from crawler.model.variants import variant_named_by

SIGNATURE = "torch-nightlies pin"


class Entry(NamedTuple):
    """One of the user's requirements."""

    limit: Limit
    marker: str = ""
    variant: str | None = None
    url: str | None = None
    wheel: WheelPath | None = None  # That the URL names.
    group: str = ""  # The key and name of an extra or a dependency group, as a uv source has them.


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


class Addition(NamedTuple):
    """A URL that the file needs, and where."""

    package: str
    url: str
    marker: str
    group: str = ""


class Mending(NamedTuple):
    additions: list[Addition]
    find_links: list[str]
    environments: list[str]  # Markers for all that the file then installs on.
    options: PinOptions


class PinFile(Protocol):
    text: str  # The user's own, without what an earlier mending added.
    entries: list[Entry]
    index_variants: list[str]  # For the entries that name none.
    options: PinOptions
    includes: list[str]
    checks_hashes: bool

    def entries_for(self, target: Target, group: str) -> list[Entry] | None:
        """Those that apply there, each with its variant. None if the file rules the target out."""

    def mended(self, mending: Mending) -> str: ...


def entry_of(line: str) -> Entry | None:
    """From a requirement, or from a wheel's bare URL."""
    if bare := re.fullmatch(r"(https?://\S+\.whl(?:#\S*?)?)(?:\s*;\s*(.*))?", line):
        return _from_url(bare[1], bare[2] or "")
    try:
        wanted = Requirement(line)
    except (InvalidRequirement, RecursionError):
        return None
    name, marker = normalize_name(wanted.name), str(wanted.marker or "")
    if wanted.url:
        return _from_url(wanted.url, marker) or Entry(Limit(name, ""), marker, url=wanted.url)
    limit = Limit(name, _canonical(str(wanted.specifier)))
    return Entry(limit, marker, variant_named_by(local_version(limit.version or "")))


def both(*markers: str) -> str:
    present = [marker for marker in markers if marker]
    return " and ".join(f"({marker})" if len(present) > 1 else marker for marker in present)


def is_decided_by_target(marker: str) -> bool:
    return not re.search(
        "platform_release|platform_version|python_full_version|implementation", marker
    )


def _from_url(url: str, marker: str) -> Entry | None:
    for wheel in parse_wheel_urls(url, LinkScope()).wheels:
        limit, variant, *_ = mention_of(wheel)
        return Entry(limit, marker, variant, url, wheel)
    return None


def _canonical(specifier: str) -> str:
    with suppress(InvalidVersion):
        version = Version(exact_version(specifier) or "")
        return f"=={version}"
    return specifier
