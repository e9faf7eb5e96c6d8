"""Run a command in a private environment that holds a nightly.

The environment is kept for the next run. It exits with the command's code, or
125 if it could not get as far as the command.
"""

from __future__ import annotations

import argparse

from crawler.cli import options
from crawler.cli.output import note
from crawler.environment.cache import Lease
from crawler.messages.absence import PROGRAM
from crawler.model.errors import InputError
from crawler.model.settings import Settings
from crawler.operations.run import Asked, ask_for, cached_for, run_leased


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_command(parser)
    options.add_naming(parser, "default: the latest torch torchvision torchaudio")
    options.add_one_day(parser)
    options.add_packages_and_variants(parser)
    parser.add_argument(
        "--python", dest="interpreter", metavar="P", help="3.12, or an interpreter's path"
    )
    options.add_installing(parser)
    options.add_network(parser)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.command:
        raise InputError(f"give the command after --, as in: {PROGRAM} run -- python repro.py")
    settings, installing = options.settings_from(arguments), options.installing_from(arguments)
    asked = ask_for(settings, options.named_from(arguments), installing, arguments.interpreter)
    lease = cached_for(asked) or _set_up(settings, asked, installing.installer)
    return run_leased(lease, arguments.command)


def _set_up(settings: Settings, asked: Asked, installer: str | None) -> Lease:
    # Imported only now, so that a cached run starts quickly.
    from crawler.messages.installs import require_supply, supply_notes
    from crawler.operations.installing import find_supply, spares_for
    from crawler.operations.run_setup import base_python, environment_for

    base = base_python(asked, installer)
    supply = require_supply(
        find_supply(settings, asked.request.selection, spares_for(asked.wishes))
    )
    note(*supply_notes(supply))
    return environment_for(settings, asked, supply, base, installer)
