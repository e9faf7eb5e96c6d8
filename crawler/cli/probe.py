"""Find wheels that the index no longer lists, by asking for likely names.

With no first day, it goes back until history runs out.
"""

from __future__ import annotations

import argparse

from crawler.catalog.reader import Reader
from crawler.cli import network, options
from crawler.cli.output import PROGRAM
from crawler.crawl.jobs import DEFAULT_BUDGET, probe
from crawler.crawl.workers import run_until_stopped
from crawler.errors import CannotTellError, InputError
from crawler.formats.selectors import Selection
from crawler.formats.text import count
from crawler.model import CORE_PACKAGES, utc_today


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser)
    options.add_state(parser, "search for nothing new; only known wheels in these states")
    parser.add_argument(
        "--budget",
        type=options.whole_number(0),
        default=DEFAULT_BUDGET,
        metavar="N",
        help="the most probes to send, retries included (default: %(default)s)",
    )
    parser.add_argument("--recheck", action="store_true", help="ask again what was answered before")
    network.add_network_options(parser)


def run(arguments: argparse.Namespace) -> int:
    selection = options.selection_from(arguments)
    if arguments.latest:
        selection = _newest_day(arguments.db, selection)
    if selection.first and selection.first > utc_today():
        raise InputError(f"{selection.first} is in the future")
    with network.run_settings(arguments) as settings:
        report = run_until_stopped(probe(settings, selection, arguments.budget, arguments.recheck))
    network.conclude(arguments, report, [network.probe_summary(report)])
    if report.budget_spent:
        again = f"{PROGRAM} probe {selection.as_options()}".rstrip()
        raise CannotTellError(
            f"Not finished: the budget of {count(arguments.budget, 'probe')} is spent. To go on,"
            f" run it again{' without --recheck' * arguments.recheck}, or raise --budget: {again}"
        )
    return 0


def _newest_day(db: str | None, selection: Selection) -> Selection:
    with Reader(db) as reader:
        of_packages = selection._replace(packages=selection.packages or CORE_PACKAGES)
        day = reader.edge_day(of_packages, newest=True)
    if not day:
        raise CannotTellError("No wheel in the catalog matches, so there is no latest day.")
    return selection._replace(first=day, last=day)
