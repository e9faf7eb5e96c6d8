"""Write one requirements file a day, with the command line of TorchBench's nightly script.

Each file has one bare URL a line. For new work, prefer `resolve --output-dir`.
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from crawler.catalog.reader import Reader
from crawler.cli import online, options
from crawler.cli.day_files import no_day_error, note_days
from crawler.cli.explain import check_names
from crawler.cli.output import print_json, print_lines
from crawler.errors import InputError
from crawler.files import write_atomically
from crawler.formats.days import each_day
from crawler.formats.selectors import parse_selection, parse_span
from crawler.formats.target import one_target
from crawler.model import ONE_DAY, Gaps
from crawler.resolve.resolver import Resolver
from crawler.resolve.sets import WheelSet

_PACKAGES = ["torch", "torchvision", "torchtext"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--start_date", required=True, metavar="YYYYMMDD", help="the first day")
    parser.add_argument(
        "--end_date", default="today", metavar="YYYYMMDD", help="excluded (default: today)"
    )
    parser.add_argument(
        "--packages", nargs="+", default=_PACKAGES, help=f"default: {' '.join(_PACKAGES)}"
    )
    parser.add_argument(
        "--output_dir", required=True, type=Path, metavar="DIR", help="must not exist yet"
    )
    parser.add_argument("--variant", "--cuda", default="cu113", help="default: %(default)s")
    parser.add_argument("--python", default="cp38", help="default: %(default)s")
    parser.add_argument("--platform", default="linux_x86_64", help="default: %(default)s")
    online.add_online(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    start, end = parse_span(arguments.start_date, arguments.end_date)
    if start == end:
        raise InputError(f"--end_date is excluded, so {start} to {end} holds no day")
    if os.path.lexists(arguments.output_dir):
        raise InputError(f"{arguments.output_dir} exists already; --output_dir must be new")
    selection = parse_selection(
        package=arguments.packages,
        variant=arguments.variant,
        python=arguments.python,
        platform=arguments.platform,
    )
    target, days = one_target(selection), each_day(start, end - ONE_DAY)

    def find_gaps(reader: Reader, gaps: Gaps) -> None:
        resolver = Resolver(reader, target, selection.packages, gaps=gaps)
        outcomes = list(map(resolver.on, days))
        # No crawl need have run, so pages that may be out of date are read again too.
        gaps.packages.update(selection.packages)
        gaps.packages.update(o.package for o in outcomes if not isinstance(o, WheelSet))

    if arguments.online:
        online.go_online(arguments, target.variant, find_gaps)
    with Reader(arguments.db) as reader:
        check_names(reader, selection)
        resolver = Resolver(reader, target, selection.packages)
        outcomes = list(map(resolver.on, days))
        note_days(resolver, outcomes)
        sets = [outcome for outcome in outcomes if isinstance(outcome, WheelSet)]
        if not sets:
            raise no_day_error(outcomes, _advice(reader, resolver))
    paths = [arguments.output_dir / f"requirements-{found.date}.txt" for found in sets]
    for path, found in zip(paths, sets, strict=True):
        write_atomically(path, "".join(f"{wheel.url}\n" for wheel in found.wheels))
    if arguments.format == "json":
        print_json(paths)
    else:
        print_lines(map(str, paths))
    return 0


def _advice(reader: Reader, resolver: Resolver) -> str:
    advice = (
        f"\nThis asked for {', '.join(resolver.packages)} on {resolver.shelf.target}. For other"
        " builds pass --variant, --python, --platform and --packages, as in: --variant cpu"
        " --python 3.12 --packages torch torchvision"
    )
    if not reader.setting("index_url"):
        return f"\nThe catalog is empty: add --online to read the index now.{advice}"
    return advice
