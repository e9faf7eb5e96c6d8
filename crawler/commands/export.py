"""Write a static site: the calendar, a links page for each variant, and a copy of the catalog.

A selection narrows the pages. The catalog is always copied whole.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from crawler.cli import options
from crawler.cli.output import print_paths
from crawler.publish.export import export

EXAMPLE = "public"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="other files in it are left alone")
    options.add_selection(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, selection = options.settings_from(arguments), options.selection_from(arguments)
    written = export(settings, selection, arguments.folder.expanduser(), latest=arguments.latest)
    print_paths(written, arguments.format)
    return 0
