"""What the kinds of file have in common."""

from __future__ import annotations

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from crawler.manifests.markers import all_of, ends_with_targets, marker_for
from crawler.manifests.mentions import mention_of
from crawler.manifests.wheel_urls import parse_wheel_urls
from crawler.model.names import WheelPath, exact_version, local_version, normalize_name
from crawler.model.packages import KNOWN_NIGHTLIES, is_triton
from crawler.model.selection import Limit, Selection
from crawler.model.selectors import parse_selection
from crawler.model.target import Target
from crawler.model.urls import UPSTREAM_INDEX, LinkScope, origin_of
from crawler.model.variants import variant_named_by

SIGNATURE = "torch-nightlies pin"
# The comment above what mending writes. One that only starts alike is the user's.
HEADING = re.compile(
    rf"# {SIGNATURE}( --variant [\w.,-]+)?( --python [\w.,-]+)?( --platform [\w.,-]+)?( --hashes)?"
)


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


class NightlyIndex(NamedTuple):
    """What tells PyTorch's nightlies, and their index, from other people's."""

    packages: Collection[str] = KNOWN_NIGHTLIES
    root: str = UPSTREAM_INDEX  # The catalog's own.

    def serves(self, url: str) -> bool:
        """Whether the URL is of the catalog's index, or of any of PyTorch's."""
        with suppress(ValueError):
            parts = urlsplit(url)
            path = parts.path.rstrip("/") + "/"
            if f".{parts.hostname}".endswith(".pytorch.org") and path.startswith("/whl/"):
                return True
            return (origin_of(url) + path).startswith(self.root)
        return False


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
    to: Limit | None  # None drops the pin.
    url: str | None = None


class Moves(NamedTuple):
    """How the pins change on the way to another day."""

    day: dt.date
    pins: Mapping[tuple[Limit, str | None], Move]  # By an entry's limit and URL.
    variants: Mapping[str, str]  # The new one, by the old.

    def of(self, entry: Entry | None) -> Move | None:
        return self.pins.get((entry.limit, entry.url)) if entry else None


class PinFile(Protocol):
    text: str  # The user's own, without what an earlier mending added.
    options: PinOptions
    checks_hashes: bool

    @property
    def entries(self) -> list[Entry]: ...

    @property
    def index_variants(self) -> list[str]:
        """The variants of its indexes, for the entries that name none."""

    def entries_for(self, target: Target, group: str) -> list[Entry] | None:
        """Those that apply there, each with its variant. None if the file rules the target out."""

    def moved(self, moves: Moves) -> PinFile: ...

    def mended(self, sets: Sequence[WheelUrls], options: PinOptions) -> str: ...


def additions_for(file: PinFile, sets: Iterable[WheelUrls]) -> list[Addition]:
    """Each URL once, with a marker for the targets that take it. The file's own are left out."""
    targets: dict[Addition, list[Target]] = defaultdict(list)
    for target, group, urls, _ in sets:
        own = {entry.limit.package: entry for entry in file.entries_for(target, group) or ()}
        for package, url in urls.items():
            entry = own.get(package, Entry(Limit(package, "")))
            marker = "" if _is_decided_by_target(entry.marker) else entry.marker
            if not entry.url:
                targets[Addition(package, url, marker, entry.group)].append(target)
    additions = [
        one._replace(marker=all_of(one.marker, marker_for(own))) for one, own in targets.items()
    ]
    order = list(dict.fromkeys(addition.package for addition in additions))
    return sorted(additions, key=lambda one: (order.index(one.package), one.group))


def is_addition(line: str, index: NightlyIndex) -> bool:
    """Whether a requirement has the form of an `Addition`: a nightly's URL, for some targets."""
    parts = re.fullmatch(r"[\w-]+ @ (\S+) ; (.*)", line)
    if not (parts and ends_with_targets(parts[2]) and (entry := entry_of(line))):
        return False
    is_ours = entry.wheel and (entry.limit.package in index.packages or entry.variant)
    return bool(is_ours or is_triton(entry.limit.package) or index.serves(parts[1]))


def is_library_page(url: str) -> bool:
    """Whether it has the form of the pages that mending gives as `--find-links`."""
    return re.fullmatch(r"https?://\S+/rocm[^/]*/(rocm|(rocm|amd)[-_][\w.-]+)/", url) is not None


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


def _is_decided_by_target(marker: str) -> bool:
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
