"""Show which days have an installable set: one row a variant, and one cell a day.

By default it shows the catalog's last 30 days, for this Python and platform. With --html it
writes the whole catalog as one page, on which Python and platform can be chosen.
"""

from __future__ import annotations

import argparse
import datetime as dt
from itertools import product
from pathlib import Path

from rich.console import Console
from rich.text import Text

from crawler.calendar.grid import Grid, Row
from crawler.calendar.terminal import calendar_lines
from crawler.catalog.reader import Reader
from crawler.cli import options
from crawler.cli.explain import NEVER_CRAWLED, check_names
from crawler.cli.output import note, print_json, print_lines
from crawler.errors import CannotTellError, CrawlerError, NotFoundError
from crawler.files import write_atomically
from crawler.formats.days import Span, describe_span, each_day
from crawler.formats.selectors import Selection
from crawler.formats.target import machines_of
from crawler.model import CORE_PACKAGES
from crawler.resolve.doubts import other_pythons

_DEFAULT_DAYS = dt.timedelta(days=29)
_RETIRED_SHOWN_FOR = dt.timedelta(days=365)


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_package_arguments(parser, "default: torch torchvision torchaudio")
    options.add_selection(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="write a web page instead")
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    selection = options.selection_from(arguments)
    selection = selection._replace(packages=selection.packages or CORE_PACKAGES)
    with Reader(arguments.db) as reader:
        check_names(reader, selection)
        if unknown := [v for v in selection.variants if not reader.has_variant(v)]:
            raise CannotTellError(
                f"No build of {', '.join(unknown)} is known, to draw a calendar of."
            )
        if not reader.setting("index_url"):
            note(NEVER_CRAWLED)
        first, last = _span(reader, selection, arguments)
        if arguments.html:
            from crawler.calendar.page import render_page

            page = render_page(reader, selection, first, last)
            if str(arguments.html) == "-":
                print_lines([page])
            else:
                write_atomically(arguments.html, page)
                if arguments.format == "json":
                    print_json({"html": arguments.html})
            return 0
        grid = Grid(reader, selection._replace(last=last), first - _RETIRED_SHOWN_FOR)
        machines = product(*machines_of(selection))
        views = [rows for machine in machines if (rows := list(grid.rows(*machine)))]
        if not views:
            raise _nothing_to_show(reader, selection, first, last)
        days = each_day(first, last)
        if arguments.format == "json":
            print_json([_row_json(row, days) for rows in views for row in rows])
        else:
            for rows in views:
                _print(rows, days)
    return 0


def _nothing_to_show(
    reader: Reader, selection: Selection, first: dt.date, last: dt.date
) -> CrawlerError:
    package = selection.packages[0]
    pythons, platforms = (", ".join(map(str, values)) for values in machines_of(selection))
    message = (
        f"The catalog has no {package} for Python {pythons} on {platforms},"
        f" in {describe_span(first, last)} or the year before."
    )
    if not reader.coverage(Selection(packages=(package,))).covers(last):
        return CannotTellError(message)
    return NotFoundError(
        message
        + other_pythons(reader, Selection(first, last, (package,)), machines_of(selection)[0][0])
    )


def _span(reader: Reader, selection: Selection, arguments: argparse.Namespace) -> Span:
    package = Selection(packages=selection.packages[:1])
    oldest, newest = (reader.edge_day(package, newest=end) for end in (False, True))
    last = selection.last or newest
    if not last:
        raise CannotTellError(f"The catalog has no nightly of {selection.packages[0]}.")
    if arguments.latest:
        return last, last
    first = selection.first or (arguments.html and oldest) or last - _DEFAULT_DAYS
    return (first, max(first, last)) if selection.first else (min(first, last), last)


def _row_json(row: Row, days: list[dt.date]) -> dict[str, object]:
    target = row.resolver.shelf.target
    return {
        "variant": row.variant,
        "python": str(target.python),
        "platform": str(target.platform),
        "retired": bool(row.retired_on),
        "last_complete": row.last_complete,
        "days": {str(day): row.cell(day) for day in days},
    }


def _print(rows: list[Row], days: list[dt.date]) -> None:
    resolver = rows[0].resolver
    _, python, platform = resolver.shelf.target
    console = Console()
    title = Text(f"{', '.join(resolver.packages)} for Python {python} on {platform}")
    span = Text(describe_span(days[0], days[-1]))
    with console.capture() as captured:  # rich would end the process on a closed pipe.
        for line in (title, span, Text(), *calendar_lines(rows, days, console.width)):
            console.print(line)
    print_lines(line.rstrip() for line in captured.get().splitlines())
