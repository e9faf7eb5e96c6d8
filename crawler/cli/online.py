"""The `--online` option of the commands that otherwise answer offline."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from crawler.catalog.storage import catalog_path
from crawler.cli import options
from crawler.cli.output import note

if TYPE_CHECKING:
    from crawler.crawl.online import Work


def add_online(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--online", action="store_true", help="fetch and store what is missing")
    options.add_index_url(parser)


def go_online(arguments: argparse.Namespace, variant: str, work: Work) -> None:
    # Imported only now, as aiohttp takes longer to load than an offline answer does.
    from crawler.crawl.online import fill_gaps
    from crawler.crawl.run import RunSettings

    note(*fill_gaps(RunSettings(catalog_path(arguments.db), arguments.index_url), variant, work))
