"""`--online`: fetching just what an offline answer turned out to lack."""

from __future__ import annotations

from collections.abc import Callable

from crawler.catalog.reader import Reader
from crawler.crawl.run import Report, RunSettings, open_run
from crawler.crawl.sidecars import fetch_missing
from crawler.crawl.walk import read_pages_of
from crawler.crawl.workers import run_until_stopped
from crawler.formats.names import parse_wheel_path
from crawler.formats.selectors import Selection
from crawler.model import Gaps

Work = Callable[[Reader, Gaps], object]  # Answers offline, and notes what it lacked.
_MOST_WARNINGS = 10


def fill_gaps(settings: RunSettings, variant: str, work: Work) -> list[str]:
    """Returns warnings. With nothing missing, it takes no lock and makes no request."""
    with Reader(settings.db) as reader:
        if not any(_gaps_of(work, reader)):
            return []
    report = run_until_stopped(_fill(settings, variant, work))
    problems = sorted((*report.failures, *report.warnings))
    more = len(problems) - _MOST_WARNINGS
    lines = [f"Warning: {problem}" for problem in problems[:_MOST_WARNINGS]]
    return [*lines, f"And {more:,} more warnings."] if more > 0 else lines


def _gaps_of(work: Work, reader: Reader) -> Gaps:
    gaps = Gaps(set(), set())
    work(reader, gaps)
    return gaps


async def _fill(settings: RunSettings, variant: str, work: Work) -> Report:
    """What is read can reveal more gaps, such as a pinned triton. Each is tried once."""
    tried = Gaps(set(), set())
    async with open_run(settings) as run:
        while True:
            gaps = _gaps_of(work, run.reader)
            if packages := gaps.packages - tried.packages:
                tried.packages.update(packages)
                selection = Selection(packages=tuple(sorted(packages)), variants=(variant,))
                await read_pages_of(run, selection)
            elif paths := gaps.wheels - tried.wheels:
                tried.wheels.update(paths)
                await fetch_missing(run, list(filter(None, map(parse_wheel_path, sorted(paths)))))
            else:
                return run.report
