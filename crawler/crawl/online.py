"""`--online`: fetching just what an offline answer turned out to lack."""

from __future__ import annotations

from collections.abc import Callable

from crawler.catalog.reader import Reader
from crawler.crawl.run import Report, RunSettings, open_run
from crawler.crawl.sidecars import fetch_missing
from crawler.crawl.walk import read_pages_of
from crawler.formats.names import parse_wheel_path
from crawler.formats.selectors import Selection
from crawler.model import Gaps


async def fill_gaps(
    settings: RunSettings, variant: str, find_gaps: Callable[[Reader], Gaps]
) -> Report:
    """What is read can reveal more gaps, such as a pinned triton. Each is tried once."""
    tried = Gaps(set(), set())
    async with open_run(settings) as run:
        while True:
            gaps = find_gaps(run.reader)
            if packages := gaps.packages - tried.packages:
                tried.packages.update(packages)
                selection = Selection(packages=tuple(sorted(packages)), variants=(variant,))
                await read_pages_of(run, selection)
            elif paths := gaps.wheels - tried.wheels:
                tried.wheels.update(paths)
                await fetch_missing(run, list(filter(None, map(parse_wheel_path, sorted(paths)))))
            else:
                return run.report
