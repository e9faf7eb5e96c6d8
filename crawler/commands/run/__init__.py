"""Run a command in a private environment that holds a nightly.

The environment is kept for the next run. It exits with the command's code, or
125 if it could not get as far as the command.
"""

from __future__ import annotations

import argparse

from crawler.cli import options
from crawler.cli.output import note
from crawler.commands.run.reuse import RunRequest, cached_for, run_leased
from crawler.install.cache import Lease
from crawler.model.absence import PROGRAM
from crawler.model.errors import InputError
from crawler.model.settings import Settings

EXAMPLE = "-r report.txt -- python repro.py"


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
    settings, named = options.settings_from(arguments), options.raw_arguments_from(arguments)
    words = RunRequest(named, options.install_options_from(arguments), arguments.interpreter)
    return run_leased(cached_for(settings, words) or _set_up(settings, words), arguments.command)


def _set_up(settings: Settings, words: RunRequest) -> Lease:
    # Imported only now, so that a cached run starts quickly.
    from crawler.commands.run.setup import RunPlan, environment_for, plan_run
    from crawler.install.sets import no_set_error, set_notes

    if not isinstance(plan := plan_run(settings, words), RunPlan):
        raise no_set_error(plan)
    note(*set_notes(plan.resolved))
    return environment_for(settings, plan)
