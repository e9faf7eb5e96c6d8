"""Find wheels that the index no longer lists, by asking for likely names.

With no first day, it goes back until history runs out.
"""

from __future__ import annotations

import argparse

from crawler.cli import network, options
from crawler.cli.output import PROGRAM
from crawler.crawl.jobs import DEFAULT_BUDGET, probe
from crawler.crawl.workers import run_until_stopped
from crawler.errors import CannotTellError, InputError
from crawler.formats.text import count
from crawler.model import utc_today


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
    if selection.first and selection.first > utc_today():
        raise InputError(f"{selection.first} is in the future")
    with network.run_settings(arguments) as settings:
        job = probe(
            settings,
            selection,
            arguments.budget,
            recheck=arguments.recheck,
            latest=arguments.latest,
        )
        report = run_until_stopped(job)
    had_nothing_to_ask = not (report.probes or report.budget_spent or report.failures)
    if selection.states and had_nothing_to_ask and not arguments.recheck:
        report.notes.append("None of those wheels is in doubt; --recheck asks for them again.")
    network.conclude(arguments, report, [network.probe_summary(report)])
    if report.budget_spent:
        again = f"{PROGRAM} probe {'--latest ' * arguments.latest}{selection.as_options()}".rstrip()
        raise CannotTellError(
            f"Not finished: the budget of {count(arguments.budget, 'probe')} is spent. To go on,"
            f" run it again{' without --recheck' * arguments.recheck}, or raise --budget: {again}"
        )
    return 0
