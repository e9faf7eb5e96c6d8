"""What a page means: its kind, whether it is frozen, and which days it covers."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import NamedTuple

from crawler.catalog.coverage import Scope
from crawler.catalog.listings import Listing
from crawler.catalog.pages import PageKind, PagePath, PageRecord
from crawler.formats.pages import Link, Page
from crawler.model.days import ONE_DAY, Span, moment_of
from crawler.model.names import build_date, normalize_name, numbers_in, public_version
from crawler.model.variants import variant_of

# Outages have lasted two weeks. A longer silence is a retirement, or the gap before a stray file.
LONGEST_OUTAGE = dt.timedelta(days=21)
# A variant this far behind its package's newest build may have a page of its own, with more.
_CURRENT = dt.timedelta(days=7)


class _Build(NamedTuple):
    variant: str | None
    version: str
    day: dt.date | None


def describe_page(path: str, page: Page, read_at: int, etag: str | None) -> PageRecord:
    if not page.files:
        return PageRecord(path, "folder", read_at, etag, tuple(page.children))
    kind: PageKind = "flat" if path.endswith(".html") else "package"
    place, tomorrow = PagePath.parse(path), moment_of(read_at).date() + ONE_DAY
    builds = _builds(page.links, place.package)
    # Top-level files are on every variant's page, and say nothing of that variant.
    own = (build for build in builds if build.variant or not place.folder)
    days = _listed_run({b.version: b.day for b in own if b.day and b.day <= tomorrow})
    current = {
        variant
        for variant, _, day in builds
        if variant and (not days or (day and days.last - day <= _CURRENT))
    }
    return PageRecord(path, kind, read_at, etag, tuple(sorted(current)), days)


def interpret(record: PageRecord, links: list[Link] | None, has_full_listing: bool) -> Listing:
    """Add what depends on the day of reading, which holds for an unchanged page too."""
    if record.kind == "flat":
        return Listing(record._replace(frozen=True), links)
    if not record.days:
        return Listing(record, links)
    place, (first, newest), today = record.place, record.days, moment_of(record.read_at).date()
    frozen = bool(place.folder) and today - newest > LONGEST_OUTAGE
    # With nothing to compare it to, a stale page may be a snapshot of a live one: then it is
    # whole up to its newest day, and no further.
    last = newest if frozen else today - ONE_DAY
    covers = first <= last and not (frozen and has_full_listing)
    spans = {Scope(place.package, place.folder): Span(first, last)} if covers else {}
    return Listing(record._replace(frozen=frozen), links, spans)


def _builds(links: Iterable[Link], package: str) -> set[_Build]:
    releases = set(map(attrgetter("wheel.folder", "wheel.spelling", "wheel.version"), links))
    return {
        _Build(variant_of(folder), version, build_date(package, version))
        for folder, spelling, version in releases
        if normalize_name(spelling) == package
    }


def _listed_run(day_of_version: Mapping[str, dt.date]) -> Span | None:
    """The newest unbroken run of days, less any stray that is listed for its high version."""
    if not day_of_version:
        return None
    oldest = newest = max(day_of_version.values())
    for day in sorted(day_of_version.values(), reverse=True):
        if oldest - day > LONGEST_OUTAGE:
            break
        oldest = day
    # The index lists the highest versions, so the lowest one marks where it stops being whole.
    run = (version for version, day in day_of_version.items() if day >= oldest)
    lowest = min(run, key=lambda version: numbers_in(public_version(version)))
    return Span(day_of_version[lowest], newest)
