"""What a page means: its kind, whether it is frozen, and which days it covers."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from dataclasses import replace

from crawler.catalog.coverage import Scope
from crawler.catalog.listings import PageKind, PageRecord, Reading
from crawler.formats.days import Span
from crawler.formats.names import build_date, normalize_name, numbers_in, variant_of
from crawler.formats.pages import Link, Page
from crawler.model import ONE_DAY

# Outages have lasted two weeks. A longer silence is a retirement, or the gap before a stray file.
LONGEST_OUTAGE = dt.timedelta(days=21)
# A variant this far behind its package's newest build may have a page of its own, with more.
_CURRENT = dt.timedelta(days=7)


def describe_page(path: str, page: Page, read_at: int, etag: str | None) -> PageRecord:
    if not page.files:
        return PageRecord(path, "folder", read_at, etag, tuple(page.children))
    kind: PageKind = "flat" if path.endswith(".html") else "package"
    variant, package = _variant_and_package(path)
    builds = _builds(page.links, package)
    # Top-level files are on every variant's page, and say nothing of that variant.
    own = {(folder, version, day) for folder, version, day in builds if folder or not variant}
    dated = {(version, day) for _, version, day in own if day and day <= _day_of(read_at) + ONE_DAY}
    days = _listed_run(dated)
    current = {
        folder
        for folder, _, day in builds
        if folder and (not days or (day and days[1] - day <= _CURRENT))
    }
    return PageRecord(path, kind, read_at, etag, tuple(sorted(current)), days)


def interpret(record: PageRecord, links: list[Link] | None, has_full_listing: bool) -> Reading:
    """Add what depends on the day of reading, which holds for an unchanged page too."""
    if record.kind == "flat":
        return Reading(replace(record, frozen=True), links)
    if not record.days:
        return Reading(record, links)
    variant, package = _variant_and_package(record.path)
    (first, newest), today = record.days, _day_of(record.read_at)
    frozen = bool(variant) and today - newest > LONGEST_OUTAGE
    # With nothing to compare it to, a stale page may be a snapshot of a live one: then it is
    # whole up to its newest day, and no further.
    last = newest if frozen else today - ONE_DAY
    covers = first <= last and not (frozen and has_full_listing)
    spans = {Scope(package, variant): (first, last)} if covers else {}
    return Reading(replace(record, frozen=frozen), links, spans)


def _variant_and_package(path: str) -> tuple[str, str]:
    variant, _, package = path.removesuffix("/").rpartition("/")
    return variant, normalize_name(package)


def _day_of(milliseconds: int) -> dt.date:
    return dt.datetime.fromtimestamp(milliseconds / 1000, dt.UTC).date()


def _builds(links: Iterable[Link], package: str) -> set[tuple[str | None, str, dt.date | None]]:
    return {
        (variant_of(folder), version, build_date(package, version))
        for folder, spelling, version in {link.wheel[:3] for link in links}
        if normalize_name(spelling) == package
    }


def _listed_run(builds: set[tuple[str, dt.date]]) -> Span | None:
    """The newest unbroken run of days, less any stray that is listed for its high version."""
    days = sorted({day for _, day in builds}, reverse=True)
    if not days:
        return None
    oldest = days[0]
    for day in days:
        if oldest - day > LONGEST_OUTAGE:
            break
        oldest = day
    # The index lists the highest versions, so the lowest one marks where it stops being whole.
    run = (build for build in builds if build[1] >= oldest)
    _, first = min(run, key=lambda build: numbers_in(build[0].partition("+")[0]))
    return first, days[0]
