"""Run a command in a private environment that holds a nightly or a release.

The environment is kept for the next run. It exits with the command's code, or
125 if it could not get as far as the command.
"""

from __future__ import annotations

import argparse

from crawler.cli import options
from crawler.commands.run.reuse import find_cached, run_leased
from crawler.model.absence import PROGRAM
from crawler.model.errors import InputError

EXAMPLE = "-r report.txt -- python repro.py"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_command(parser)
    options.add_naming(parser, "default: the latest torch torchvision torchaudio")
    options.add_channel(parser)
    options.add_one_day(parser)
    options.add_packages_and_variants(parser)
    parser.add_argument("--python", metavar="P", help="3.12, or an interpreter's path")
    options.add_installing(parser)
    options.add_network(parser)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.command:
        raise InputError(f"give the command after --, as in: {PROGRAM} run -- python repro.py")
    settings, raw = options.settings_from(arguments), options.raw_arguments_from(arguments)
    if not (lease := find_cached(settings, raw)):
        # Imported only now, so that a cached run starts quickly.
        from crawler.commands.run.setup import set_up

        lease = set_up(settings, raw)
    return run_leased(lease, arguments.command)
