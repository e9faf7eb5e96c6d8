"""Fetch from the index just what an offline answer turned out to lack."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from crawler.catalog.reader import Reader
from crawler.crawl.metadata import fetch_metadata
from crawler.crawl.releases import read_release_folders, read_release_pages
from crawler.crawl.session import Report, Session, open_session
from crawler.crawl.walk import read_folders, read_pages_of
from crawler.crawl.wheel_facts import read_architectures, read_built_commit, read_hashes
from crawler.model import log
from crawler.model.days import describe_days, spans_of
from crawler.model.gaps import Gaps
from crawler.model.names import WheelPath, channel_of, without_channel
from crawler.model.selection import Selection, spanning
from crawler.model.settings import DEFAULT_BUDGET, Settings
from crawler.probe.search import check_pins, check_wheels, search, try_names
from crawler.workers import for_each, run_until_stopped

T = TypeVar("T")
_PROBED = ("unchecked", "names", "pins", "days")  # A block is told by nightlies that should answer.


def fetch_gaps(settings: Settings, find_gaps: Callable[[Reader], Gaps]) -> None:
    """Fetch what `find_gaps` reports, until it reports nothing new.

    With nothing missing, it takes no lock and makes no request.
    """
    with Reader(settings.db) as reader:
        if not find_gaps(reader):
            return

    async def job() -> Report:
        tried = Gaps()
        async with open_session(settings) as session:
            while await _fetch_next(session, find_gaps(session.reader), tried):
                pass
            return session.report

    report = run_until_stopped(job())
    log.warnings((*report.failures, *report.warnings))


async def _fetch_next(session: Session, gaps: Gaps, tried: Gaps) -> bool:
    """Fetch one kind of gap, and tell whether there was any.

    One kind at a time, since each can reveal or close gaps of the others.
    """
    if releases := _untried(gaps.release_pages, tried.release_pages):
        await read_release_pages(session, releases)
        return True
    # Probing starts from what the pages list, and takes its control wheels from them.
    for selection in (*gaps.pins, *gaps.days):
        gaps.need_pages(selection.packages, selection.variants)
    if not (session.is_own_index or gaps.pages) and _needs_nightly_pages(session, gaps):
        gaps.need_pages(["torch"], ())
    if pages := _untried(gaps.pages, tried.pages):
        wanted = spanning(sorted(pages, key=repr))
        await read_pages_of(session, wanted, to_probe=bool(gaps.days or gaps.pins))
        return True
    for kind, fetch in _FETCHERS.items() if session.is_bound else ():
        if kind in _PROBED and not session.is_own_index:
            continue
        if lacking := _untried(getattr(gaps, kind), getattr(tried, kind)):
            await fetch(session, sorted(lacking, key=repr))
            return True
    return False


def _needs_nightly_pages(session: Session, gaps: Gaps) -> bool:
    """Tell whether anything is lacking that the pages of releases cannot lead to."""
    paths = [*gaps.metadata, *gaps.hashes, *gaps.architectures, *chain(*gaps.commits)]
    channels = {channel_of(str(path)) for path in (*paths, *gaps.folders)}
    is_probed = any(getattr(gaps, kind) for kind in _PROBED)
    return is_probed or "nightly" in channels or (bool(channels) and not session.is_bound)


async def _read_folders(session: Session, folders: list[str]) -> None:
    for channel in sorted(set(map(channel_of, folders))):
        variants = [without_channel(one) for one in folders if channel_of(one) == channel]
        if channel == "nightly":
            await read_folders(session, variants)
        else:
            await read_release_folders(session, channel, variants)


async def _search_days(session: Session, days: list[Selection]) -> None:
    for selection in _runs_of(days):
        log.info(f"Probing {describe_days(selection.days())} for {', '.join(selection.packages)}.")
        await search(session, selection, DEFAULT_BUDGET)


async def _read_metadata(session: Session, wheels: list[WheelPath]) -> None:
    session.report.warnings += await fetch_metadata(session, wheels)


async def _read_commits(session: Session, days: list[tuple[WheelPath, ...]]) -> None:
    await for_each(days, partial(read_built_commit, session), session.workers)


_FETCHERS: dict[str, Callable[[Session, list[Any]], Awaitable[None]]] = {
    "unchecked": check_wheels,
    "names": try_names,
    "pins": check_pins,
    "days": _search_days,
    "metadata": _read_metadata,
    "folders": _read_folders,
    "hashes": read_hashes,
    "architectures": read_architectures,
    "commits": _read_commits,
}


def _runs_of(days: Iterable[Selection]) -> Iterator[Selection]:
    """Merge one-day selections into as few searches as possible.

    Days in a row are searched together, as each find suggests its neighbours'.
    """
    by_rest: dict[Selection, list[dt.date]] = defaultdict(list)
    for selection in days:
        by_rest[selection.on(None)] += selection.days()
    # So are packages, which then share their checks for a block.
    packages: dict[Selection, list[str]] = defaultdict(list)
    for rest, own_days in by_rest.items():
        for span in spans_of(own_days):
            packages[rest.between(*span).of()] += rest.packages
    return (rest.of(*dict.fromkeys(names)) for rest, names in packages.items())


def _untried(wanted: set[T], tried: set[T]) -> set[T]:
    """Return the gaps that were not tried yet, and mark them as tried."""
    new = wanted - tried
    tried |= new
    return new
