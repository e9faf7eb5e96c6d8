"""List the environments that `run` keeps and the clones of PyTorch, or remove them."""

from __future__ import annotations

import argparse

from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.install.cache import EnvironmentCache
from crawler.model.text import align, count, describe_size, timestamp
from crawler.repository.partial_clone import cached_clones, clear_clones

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
        clear_clones()
    entries, clones = cache.entries(), cached_clones()
    if arguments.format == "json":
        # A clone has an environment's fields too, so that one loop reads both.
        empty: dict[str, object] = {"wheels": [], "others": [], "channel": None}
        print_json(
            [{**entry._asdict(), "repository": None} for entry in entries]
            + [{**empty, **clone._asdict()} for clone in clones]
        )
    elif entries or clones:
        rows: list[tuple[str, ...]] = [
            (timestamp(e.last_used), describe_size(e.size), e.channel, e.wheels[0], str(e.path))
            for e in entries
        ]
        rows += [
            (timestamp(c.last_used), describe_size(c.size), "git", c.repository, str(c.path))
            for c in clones
        ]
        holds = "WHEEL OR REPOSITORY" if clones else "WHEEL"
        print_lines(align([("LAST USED", "SIZE", "CHANNEL", holds, "FOLDER"), *rows]))
    in_use = ", as they are in use" if clear and (entries or clones) else ""
    and_clones = f" and {count(len(clones), 'clone')}" if clones else ""
    note(f"{count(len(entries), 'environment')}{and_clones} kept{in_use}.")
    return 0
