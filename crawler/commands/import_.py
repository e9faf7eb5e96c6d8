"""Add wheel URLs from files, or merge another catalog.

It reads any text: URL lists, requirements and lock files, logs, bug reports and CSV files.
"""

from __future__ import annotations

import argparse

from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.manifests.wheel_urls import describe_skipped
from crawler.model.text import count, printable
from crawler.operations.imports import Imported, import_files

EXAMPLE = "uv.lock"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE_OR_URL", help="or - for standard input")
    parser.add_argument(
        "--salvage", action="store_true", help="take what can be read of a damaged catalog"
    )
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    results = import_files(
        options.settings_from(arguments), arguments.files, damaged=arguments.salvage
    )
    for one in results:
        if one.adopted_index:
            note(f"This catalog now belongs to {one.adopted_index}, as {one.name} does.")
        if one.other_index:
            note(f"{one.name} is of another index, {one.other_index}: its wheels are unchecked.")
    if arguments.format == "json":
        print_json(
            [
                {
                    "file": r.name,
                    "wheels": r.total,
                    "new": r.new,
                    "pins": r.pins,
                    "skipped": r.skipped,
                }
                for r in results
            ]
        )
    else:
        print_lines(map(_describe, results))
    return 0


def _describe(result: Imported) -> str:
    counts = f"{count(result.total, 'wheel')}, {result.new:,} new"
    if result.pins:
        counts += f"; {count(result.pins, 'pin')}, for the next crawl to look for"
    return printable(f"{result.name}: {counts}{describe_skipped(result.skipped)}")
