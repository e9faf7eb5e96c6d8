"""Fetching just what an offline answer turned out to lack."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from crawler.catalog.reader import Reader
from crawler.context import Report, Run, open_run
from crawler.crawl.dependencies import fetch_missing
from crawler.crawl.walk import read_pages_of
from crawler.crawl.wheel_facts import read_built_commit
from crawler.model.gaps import Gaps
from crawler.model.notices import Setbacks
from crawler.model.selection import Selection
from crawler.model.settings import Settings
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
    if pages := _untried(gaps.pages, tried.pages):
        packages = {name for selection in pages for name in selection.packages}
        variants = {name for selection in pages for name in selection.variants}
        wanted = Selection(packages=tuple(sorted(packages)), variants=tuple(sorted(variants)))
        await read_pages_of(run, wanted)
    elif wheels := _untried(gaps.metadata, tried.metadata):
        await fetch_missing(run, sorted(wheels))
    elif days := _untried(gaps.commits, tried.commits):
        await for_each(days, partial(read_built_commit, run), run.workers)
    else:
        return False
    return True


def _untried(wanted: set[T], tried: set[T]) -> set[T]:
    """Each gap is tried once."""
    new = wanted - tried
    tried |= new
    return new
