"""Find wheels that the index no longer lists, by asking for likely names.

With no first day, it goes back until history runs out.
"""

from __future__ import annotations

import argparse

from crawler.cli import network, options
from crawler.messages.absence import command_for
from crawler.model.errors import CannotTellError
from crawler.model.settings import DEFAULT_BUDGET
from crawler.model.text import count
from crawler.operations.probe import probe

EXAMPLE = "--date 2025-01-15 --variant cu124"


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
    selection, recheck = options.selection_from(arguments), arguments.recheck
    with network.run_settings(arguments) as settings:
        report = probe(
            settings, selection, arguments.budget, recheck=recheck, latest=arguments.latest
        )
    had_nothing_to_ask = not (report.probes or report.budget_spent or report.failures)
    if selection.states and had_nothing_to_ask and not recheck:
        report.notes.append("None of those wheels is in doubt; --recheck asks for them again.")
    network.conclude(arguments, report, [network.probe_summary(report)])
    if report.budget_spent:
        again = command_for("probe --latest" if arguments.latest else "probe", selection)
        raise CannotTellError(
            f"Not finished: the budget of {count(arguments.budget, 'probe')} is spent. To go on,"
            f" run it again{' without --recheck' if recheck else ''}, or raise --budget: {again}"
        )
    return 0
