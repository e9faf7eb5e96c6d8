"""List the environments that `run` keeps, or remove them."""

from __future__ import annotations

import argparse

from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.install.cache import EnvironmentCache
from crawler.model.text import align, count, describe_size, timestamp

EXAMPLE = "clear"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "clear"), default="list")
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    clear = arguments.action == "clear"
    cache = EnvironmentCache()
    if clear:
        with cache.locked():
            cache.clear()
    entries = cache.entries()
    if arguments.format == "json":
        print_json([entry._asdict() for entry in entries])
    elif entries:
        rows = [
            (timestamp(e.last_used), describe_size(e.size), e.channel, e.wheels[0], str(e.path))
            for e in entries
        ]
        print_lines(align([("LAST USED", "SIZE", "CHANNEL", "WHEEL", "FOLDER"), *rows]))
    in_use = ", as they are in use" if clear and entries else ""
    note(f"{count(len(entries), 'environment')} kept{in_use}.")
    return 0
