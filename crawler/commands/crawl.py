"""Read the index into the catalog, then probe for what it no longer lists."""

from __future__ import annotations

import argparse

from crawler.cli import network, options
from crawler.crawl.session import Report
from crawler.model.settings import DEFAULT_BUDGET
from crawler.model.text import count
from crawler.operations.crawl import crawl

EXAMPLE = "--quiet"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_packages_and_variants(parser)
    parser.add_argument(
        "--probe-budget",
        type=options.whole_number(0),
        default=DEFAULT_BUDGET,
        metavar="N",
        help="the most probes to send (default: %(default)s)",
    )
    parser.add_argument("--no-metadata", action="store_true", help="do not record dependencies")
    parser.add_argument(
        "--switch-index", action="store_true", help="move the catalog to another index"
    )
    network.add_network_options(parser)


def run(arguments: argparse.Namespace) -> int:
    selection = options.selection_from(arguments)
    with network.run_settings(arguments) as settings:
        report = crawl(
            settings, selection, arguments.probe_budget, metadata=not arguments.no_metadata
        )
    network.conclude(arguments, report, _summary(report))
    return 0


def _summary(report: Report) -> list[str]:
    lines = [
        f"Read {count(report.pages, 'page')} ({report.unchanged_pages:,} unchanged):"
        f" {count(report.new_wheels, 'new wheel')}."
    ]
    if report.invalid_names:
        lines.append(f"Skipped {count(report.invalid_names, 'invalid wheel name')}.")
    if report.sidecars:
        lines.append(f"Read the dependencies in {count(report.sidecars, 'sidecar')}.")
    if report.probes:
        lines.append(network.probe_summary(report))
    if report.budget_spent:
        lines.append("The probe budget is spent; the next crawl goes on from there.")
    return lines
