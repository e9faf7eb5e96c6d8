"""Show which variants run on this machine's GPU and driver, and why."""

from __future__ import annotations

import argparse

from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.model.absence import Absence, absence_error
from crawler.request.arguments import parse_hardware
from crawler.resolver.variants import (
    best_variant,
    describe_hardware,
    fit_json,
    fit_lines,
    judge_variants,
)

EXAMPLE = "--gpu sm_61 --driver 535 --online"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--date", metavar="DAY", help="default: each variant's newest")
    options.add_pythons_and_platforms(parser)
    options.add_hardware(parser)
    options.add_online(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    hardware = parse_hardware(options.raw_arguments_from(arguments))
    selection = options.request_from(arguments).selection._replace(variants=())
    fits = judge_variants(options.settings_from(arguments), selection, hardware)
    if isinstance(fits, Absence):
        raise absence_error(fits)
    best = best_variant(fits, hardware)
    if arguments.format == "json":
        print_json([fit_json(one, hardware, best) for one in fits])
    else:
        print_lines(fit_lines(fits, hardware))
    choice = f"takes {best.variant}" if best else "finds no build that is known to suit it"
    note(f"For {describe_hardware(hardware)}, --variant auto {choice}.")
    return 0
