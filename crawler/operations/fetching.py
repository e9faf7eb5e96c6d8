"""Fetching just what an offline answer turned out to lack."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from crawler.catalog.reader import Reader
from crawler.context import Report, Run, open_run
from crawler.crawl.dependencies import fetch_metadata
from crawler.crawl.walk import read_folders, read_pages_of
from crawler.crawl.wheel_facts import read_built_commit
from crawler.model.days import spans_of
from crawler.model.gaps import Gaps
from crawler.model.notices import Probing, Setbacks
from crawler.model.selection import Selection, spanning
from crawler.model.settings import DEFAULT_BUDGET, Settings
from crawler.probe.search import check_wheels, search
from crawler.workers import for_each, run_until_stopped

T = TypeVar("T")


def fetch_gaps(settings: Settings, find_gaps: Callable[[Reader], Gaps]) -> None:
    """With nothing missing, it takes no lock and makes no request."""
    with Reader(settings.db) as reader:
        if not find_gaps(reader):
            return

    async def job() -> Report:
        tried = Gaps()
        async with open_run(settings) as run:
            while await _fetch_next(run, find_gaps(run.reader), tried):
                pass
            return run.report

    report = run_until_stopped(job())
    settings.notify(Setbacks((*report.failures, *report.warnings)))


async def _fetch_next(run: Run, gaps: Gaps, tried: Gaps) -> bool:
    """One kind at a time, since each can reveal or close gaps of the others."""
    # Probing starts from what the pages list, and takes its control wheels from them.
    for selection in gaps.days:
        gaps.need_pages(selection.packages, selection.variants)
    if pages := _untried(gaps.pages, tried.pages):
        await read_pages_of(run, spanning(sorted(pages, key=repr)), to_probe=bool(gaps.days))
    elif not run.is_own_index and not tried.pages:
        tried.need_pages(["torch"], ())
        await read_pages_of(run, Selection(packages=("torch",)))
    elif not run.is_own_index:
        return False
    elif wheels := _untried(gaps.unchecked, tried.unchecked):
        await check_wheels(run, sorted(wheels))
    elif days := _untried(gaps.days, tried.days):
        for selection in _runs_of(days):
            run.settings.notify(Probing(selection))
            await search(run, selection, DEFAULT_BUDGET)
    elif wheels := _untried(gaps.metadata, tried.metadata):
        run.report.warnings += await fetch_metadata(run, sorted(wheels))
    elif folders := _untried(gaps.folders, tried.folders):
        await read_folders(run, folders)
    elif commits := _untried(gaps.commits, tried.commits):
        await for_each(commits, partial(read_built_commit, run), run.workers)
    else:
        return False
    return True


def _runs_of(days: Iterable[Selection]) -> Iterator[Selection]:
    """Days in a row are searched together, as each find suggests its neighbours'."""
    by_rest: dict[Selection, list[dt.date]] = defaultdict(list)
    for selection in days:
        by_rest[selection.on(None)] += selection.days()
    for rest in sorted(by_rest, key=repr):
        yield from (rest.between(*span) for span in spans_of(by_rest[rest]))


def _untried(wanted: set[T], tried: set[T]) -> set[T]:
    """Each gap is tried once."""
    new = wanted - tried
    tried |= new
    return new
