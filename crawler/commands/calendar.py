"""Show which days have an installable set: one row a variant, and one cell a day.

By default it shows the catalog's last 30 days, for this Python and platform. With --html it
writes the whole catalog as one page, on which Python and platform can be chosen.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from crawler.calendar.terminal import grid_lines
from crawler.cli import options
from crawler.cli.output import print_json, print_lines
from crawler.files import write_output
from crawler.messages.absence import error_for, other_pythons
from crawler.model.errors import CrawlerError
from crawler.publish.calendar import Grid, NothingToShow, Row, calendar_grids

EXAMPLE = "--html nightlies.html"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_package_arguments(parser, "default: torch torchvision torchaudio")
    options.add_selection(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="write a web page instead")
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = options.settings_from(arguments)
    selection = options.selection_from(arguments).or_core_packages()
    if arguments.html:
        from crawler.publish.page import calendar_page

        _write(calendar_page(settings, selection, latest=arguments.latest), arguments)
        return 0
    grids = calendar_grids(settings, selection, latest=arguments.latest)
    if isinstance(grids, NothingToShow):
        raise _nothing_to_show(grids)
    if arguments.format == "json":
        print_json([_row_json(grid, row) for grid in grids for row in grid.rows])
    else:
        print_lines(line for grid in grids for line in grid_lines(grid))
    return 0


def _write(page: str, arguments: argparse.Namespace) -> None:
    if str(arguments.html) == "-":
        print_lines([page])
        return
    write_output(arguments.html, page, arguments.db)
    if arguments.format == "json":
        print_json({"html": arguments.html})


def _nothing_to_show(nothing: NothingToShow) -> CrawlerError:
    selection = nothing.absence.selection
    pythons, platforms = (", ".join(map(str, v)) for v in (selection.pythons, selection.platforms))
    return error_for(
        nothing.absence.is_certain,
        f"The catalog has no {selection.first_package} for Python {pythons} on {platforms},"
        f" in {nothing.days} or the year before.{other_pythons(nothing.other_pythons)}",
    )


def _row_json(grid: Grid, row: Row) -> dict[str, object]:
    return {
        "variant": row.variant,
        "python": str(grid.python),
        "platform": str(grid.platform),
        "retired": bool(row.retirement),
        "last_complete": row.last_complete,
        "days": {str(day): cell for day, cell in row.cells.items()},
    }
