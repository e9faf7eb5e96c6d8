"""Look up wheels in the catalog, offline."""

from __future__ import annotations

import argparse
import sys

from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.messages.absence import absence_error, may_be_more
from crawler.messages.notices import describe_notice
from crawler.messages.wheel_table import wheel_table
from crawler.model.days import describe_age
from crawler.model.errors import NotFoundError
from crawler.model.notices import Notice
from crawler.model.text import count, plain
from crawler.model.wheel import Wheel
from crawler.operations.lookup import look_up


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_package_arguments(parser, "the same as --package")
    options.add_selection(parser)
    options.add_state(parser, "listed, unlisted, unchecked or gone")
    options.add_format(parser, "table", "json", "csv", "urls")


def run(arguments: argparse.Namespace) -> int:
    selection = options.selection_from(arguments)
    notices: list[Notice] = []  # They follow the wheels, where a long table cannot hide them.
    settings = options.settings_from(arguments)._replace(notify=notices.append)
    wheels, absence, nearest = look_up(settings, selection, latest=arguments.latest)
    if arguments.latest and wheels and (day := wheels[0].date):
        note(f"The newest match is from {day}: {describe_age(day)}.")
    shown = wheels
    if arguments.format == "urls" and "gone" not in selection.states:
        shown = [wheel for wheel in wheels if wheel.state != "gone"]
    _print(shown, arguments.format)
    note(*(line for notice in notices for line in describe_notice(notice)))
    if absence and not wheels:
        raise absence_error(absence, nearest)
    if unchecked := sum(wheel.state == "unchecked" for wheel in shown):
        note(
            f"{count(unchecked, 'wheel')} unchecked: on record, but the URL may be dead,"
            " as PyTorch purges old nightlies."
        )
    if absence:
        note(may_be_more(absence))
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
