"""The `--online` option of the commands that otherwise answer offline."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from crawler.catalog.reader import Reader
from crawler.catalog.storage import catalog_path
from crawler.cli import options
from crawler.cli.output import note
from crawler.model import Gaps

_MOST_WARNINGS = 10


def add_online(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--online", action="store_true", help="fetch and store what is missing")
    options.add_index_url(parser)


def go_online(
    arguments: argparse.Namespace, variant: str, work: Callable[[Reader, Gaps], None]
) -> None:
    """Fetch what `work` finds missing. If that is nothing, take no lock and make no request."""

    def find_gaps(reader: Reader) -> Gaps:
        gaps = Gaps(set(), set())
        work(reader, gaps)
        return gaps

    with Reader(arguments.db) as reader:
        if not any(find_gaps(reader)):
            return
    from crawler.crawl.online import fill_gaps
    from crawler.crawl.run import RunSettings
    from crawler.crawl.workers import run_until_stopped

    settings = RunSettings(catalog_path(arguments.db), arguments.index_url)
    report = run_until_stopped(fill_gaps(settings, variant, find_gaps))
    problems = sorted((*report.failures, *report.warnings))
    note(*(f"Warning: {problem}" for problem in problems[:_MOST_WARNINGS]))
    if len(problems) > _MOST_WARNINGS:
        note(f"And {len(problems) - _MOST_WARNINGS:,} more warnings.")
