"""Interpret a page: its kind, whether it is frozen, and the days that it covers."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from crawler.catalog.coverage import CoveredSpan, Scope, Unreadable
from crawler.catalog.evidence import Evidence
from crawler.catalog.listings import Listing, share_unlisted
from crawler.catalog.pages import PagePath, PageRecord
from crawler.crawl.session import Session
from crawler.index.pages import Page
from crawler.model.days import (
    ONE_DAY,
    UPLOADS_LAST,
    Span,
    each_day,
    now,
    spans_of,
    tomorrow,
    utc_today,
)
from crawler.model.errors import CannotTellError
from crawler.model.names import WheelPath, build_date, normalize_name, numbers_in, public_version
from crawler.model.selection import Selection
from crawler.model.variants import variant_of

# Outages have lasted two weeks. A longer silence is a retirement, or the gap before a stray file.
LONGEST_OUTAGE = dt.timedelta(days=21)
# A variant this far behind its package's newest build may have a page of its own, with more.
_CURRENT = dt.timedelta(days=7)
_MOST_STRAY_DAYS = 2
_MOST_UNLISTED = 0.1  # A page that lacks more of its days' known wheels is having a bad day.


class _Build(NamedTuple):
    variant: str | None
    version: str
    day: dt.date | None


class Meaning(NamedTuple):
    listing: Listing
    future: list[WheelPath]  # Set aside, since one would be "the latest" until its day came.


def describe_page(path: str, page: Page, etag: str | None, before: PageRecord | None) -> Meaning:
    if not page.files:
        return Meaning(
            Listing(PageRecord(path, "folder", now(), etag, tuple(page.children)), []), []
        )
    place, links, future, limit = PagePath.parse(path), page.links, [], tomorrow()
    releases = set(map(attrgetter("wheel.folder", "wheel.spelling", "wheel.version"), links))
    dates = {version: build_date(normalize_name(name), version) for _, name, version in releases}
    if ahead := {version for version, day in dates.items() if day and day > limit}:
        _check_clock(path, {dates[version] or limit for version in ahead})
        future = [link.wheel for link in links if link.wheel.version in ahead]
        links = [link for link in links if link.wheel.version not in ahead]
        etag = None  # Read it again, in case their day comes.
    builds = {
        _Build(variant_of(folder), version, dates[version])
        for folder, spelling, version in releases
        if normalize_name(spelling) == place.package and version not in ahead
    }
    # Top-level files are on every variant's page, and say nothing of that variant.
    own = (build for build in builds if build.variant or not place.folder)
    days = _listed_run({build.version: build.day for build in own if build.day})
    current = {
        variant
        for variant, _, day in builds
        if variant and (not days or (day and days.last - day <= _CURRENT))
    }
    record = PageRecord(
        path=path,
        kind="flat" if path.endswith(".html") else "package",
        read_at=now(),
        etag=etag,
        names=tuple(sorted(current)),
        days=days,
        settled_day=days and _settled_day(days.last, before),
    )
    unreadable = set(filter(None, map(_unreadable, page.invalid)))
    return Meaning(Listing(as_read_now(record), links, unreadable), future)


def as_read_now(record: PageRecord) -> PageRecord:
    """Update whether a page is frozen, which alone depends on the day of reading."""
    if record.days and record.days.last > tomorrow():
        _check_clock(record.path, set(each_day(tomorrow() + ONE_DAY, record.days.last)))
    is_old = record.days is not None and utc_today() - record.days.last > LONGEST_OUTAGE
    frozen = record.kind == "flat" or (is_old and bool(record.place.folder))
    return record._replace(read_at=now(), frozen=frozen)


def _settled_day(newest: dt.date, before: PageRecord | None) -> dt.date:
    """Return the last day whose wheels have all had time to arrive.

    The clock counts only while builds keep up with it: a stale page says nothing of the days since.
    """
    if before and before.days and before.days.last == newest and before.settled_day:
        return before.settled_day
    # A page that is read again and again can afford to wait for a newer build.
    today, allowed = utc_today(), ONE_DAY if before and before.days else 2 * ONE_DAY
    return (today if today - newest <= allowed else newest) - UPLOADS_LAST


def _check_clock(path: str, days: set[dt.date]) -> None:
    """Raise if the page has a run of future days, as the clock is then behind.

    One or two such days are strays.
    """
    if len(days) > _MOST_STRAY_DAYS and len(spans_of(days)) < len(days):
        raise CannotTellError(
            f"This machine's clock says {utc_today()}, but {path} lists builds up to {max(days)}."
            " Set the clock, and crawl again."
        )


def _unreadable(path: str) -> Unreadable | None:
    folder, _, name = path.rpartition("/")
    match = re.match(r"([\w.]+)-([\w.!]+)", name, re.ASCII)
    day = match and build_date(normalize_name(match[1]), match[2])
    variant = variant_of(folder) or ""
    if not (match and day and re.fullmatch(r"[\w.-]*", variant, re.ASCII)):
        return None
    return Unreadable(normalize_name(match[1]), variant, day)


def _listed_run(day_of_version: Mapping[str, dt.date]) -> Span | None:
    """Return the newest unbroken run of days, less any stray listed for its high version."""
    if not day_of_version:
        return None
    oldest = newest = max(day_of_version.values())
    for day in sorted(day_of_version.values(), reverse=True):
        if oldest - day > LONGEST_OUTAGE:
            break
        oldest = day
    # The index lists the highest versions, so the lowest one marks where it stops being whole.
    session = (version for version, day in day_of_version.items() if day >= oldest)
    lowest = min(session, key=lambda version: numbers_in(public_version(version)))
    return Span(day_of_version[lowest], newest)


async def cover_listed_days(
    session: Session, read: Sequence[PageRecord], known: Mapping[str, PageRecord]
) -> None:
    evidence, covered = Evidence(session.reader), []
    torch = next((page for page in read if page.path == "torch/"), None)
    for page in read:
        top = known.get(page.place.top)
        # With nothing to compare it to, a frozen page may be a snapshot of a live one.
        is_superseded = page.frozen and top is not None and top.days is not None
        if page.kind != "package" or not (page.days and page.settled_day) or is_superseded:
            continue
        scope = Scope(page.place.package, page.place.folder)
        span = Span(page.days.first, _last_day(evidence, page, torch) or page.settled_day)
        if span.first > span.last:
            continue
        if share_unlisted(session.reader, page, page.days) > _MOST_UNLISTED:
            session.report.warnings.append(
                f"{page.path} lacks many wheels of its own days, so it covers no new day."
            )
        else:
            covered.append(CoveredSpan(scope, span))
    async with session.writer.transaction():
        for scope, span in covered:
            await session.writer.cover(scope, [span])


def _last_day(evidence: Evidence, page: PageRecord, torch: PageRecord | None) -> dt.date | None:
    """Return the last day that a stopped package's page covers, or None.

    A package that has been silent for weeks while torch's moved on has stopped.
    """
    if not (torch and torch.settled_day and page.days) or page.place.folder:
        return None
    newest = evidence.reader.newest_day(Selection(packages=(page.place.package,)))
    has_stopped = newest == page.days.last and torch.settled_day - page.days.last > LONGEST_OUTAGE
    return torch.settled_day if has_stopped else None
