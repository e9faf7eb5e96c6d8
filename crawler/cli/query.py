"""Look up wheels in the catalog, offline."""

from __future__ import annotations

import argparse
import sys

from crawler.catalog.reader import Reader
from crawler.cli import options
from crawler.cli.explain import caveats, check_names, explain_empty
from crawler.cli.output import note, plain, print_json, print_lines
from crawler.cli.wheel_table import wheel_table
from crawler.errors import NotFoundError
from crawler.formats.days import describe_latest
from crawler.formats.text import count
from crawler.model import Wheel, utc_today


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_package_arguments(parser, "the same as --package")
    options.add_selection(parser)
    options.add_state(parser, "listed, unlisted, unchecked or gone")
    options.add_format(parser, "table", "json", "csv", "urls")


def run(arguments: argparse.Namespace) -> int:
    selection = options.selection_from(arguments)
    with Reader(arguments.db) as reader:
        check_names(reader, selection)
        if arguments.latest:
            selection = reader.narrow_to_latest(selection)
        wheels = reader.wheels(selection)
        if arguments.latest and wheels and (day := wheels[0].date):
            note(describe_latest(day, utc_today()))
        shown = wheels
        if arguments.format == "urls" and "gone" not in selection.states:
            shown = [wheel for wheel in wheels if wheel.state != "gone"]
        _print(shown, arguments.format)
        if not wheels:
            raise explain_empty(reader, selection)
        note(*caveats(reader, selection, shown))
    if left_out := len(wheels) - len(shown):
        message = f"Left out {count(left_out, 'gone wheel')}; --state gone shows them."
        if not shown:
            raise NotFoundError(message)
        note(message)
    return 0


def _print(wheels: list[Wheel], form: str) -> None:
    if form == "json":
        print_json([wheel._asdict() for wheel in wheels])
    elif form == "csv":
        import csv

        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(Wheel._fields)
        writer.writerows([field and plain(field) for field in wheel] for wheel in wheels)
    elif form == "urls":
        print_lines(wheel.url for wheel in wheels)
    else:
        print_lines(wheel_table(wheels))
