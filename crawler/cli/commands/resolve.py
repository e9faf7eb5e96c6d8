"""Turn a date into wheels that install together, as a requirements file.

The date is the build date of the first package.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines, print_paths
from crawler.files import write_output
from crawler.messages.set_formats import SUFFIXES, as_json, render
from crawler.messages.sets import (
    latest_notes,
    no_day_error,
    range_notes,
    require,
    require_latest,
    warnings_of,
)
from crawler.model.errors import InputError
from crawler.model.target import targets_of
from crawler.operations.resolve import resolve_day, resolve_days, resolve_latest
from crawler.resolve.outcomes import Blocked, NoSet, Outcome, Resolution, in_doubt, resolved


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_package_arguments(parser, "default: torch torchvision torchaudio")
    options.add_selection(parser)
    parser.add_argument(
        "--output-dir", type=Path, metavar="DIR", help="write one file a day and target here"
    )
    parser.add_argument("--strict", action="store_true", help="refuse a set that is unverified")
    options.add_online(parser)
    options.add_format(parser, *SUFFIXES)


def run(arguments: argparse.Namespace) -> int:
    settings, strict = options.settings_from(arguments), arguments.strict
    selection = options.selection_from(arguments)
    if not (arguments.latest or selection.first):
        raise InputError("name the day with --date, or give --latest, --last, or --from with --to")
    several = len(targets_of(selection)) > 1
    is_one_day = arguments.latest or arguments.date is not None
    if (several or not is_one_day) and not (arguments.output_dir or arguments.format == "json"):
        raise InputError("a range or several targets need --output-dir, or --format json")
    if arguments.latest:
        latest = require_latest(resolve_latest(settings, selection, strict=strict))
        note(*latest_notes(latest))
        _one_day(arguments, latest.sets)
    elif is_one_day and selection.first:
        _one_day(arguments, resolve_day(settings, selection, selection.first, strict=strict))
    else:
        _range(arguments, resolve_days(settings, selection, strict=strict), several)
    return 0


def _one_day(arguments: argparse.Namespace, answers: Sequence[Resolution | Blocked]) -> None:
    outcomes = [answer.no_set if isinstance(answer, Blocked) else answer for answer in answers]
    is_whole = len(resolved(outcomes)) == len(outcomes)
    if arguments.format == "json" and not (is_whole and arguments.output_dir):
        as_objects = list(map(as_json, outcomes))
        print_json(as_objects if len(as_objects) > 1 else as_objects.pop())
    sets = list(map(require, answers))
    note(*dict.fromkeys(warning for found in sets for warning in warnings_of(found)))
    if arguments.output_dir:
        _write(arguments, sets, several=len(sets) > 1)
    elif arguments.format != "json":
        [found] = sets
        print_lines(render(found, arguments.format).splitlines())


def _range(arguments: argparse.Namespace, outcomes: list[Outcome], several: bool) -> None:
    sets = resolved(outcomes)
    if arguments.output_dir:
        _write(arguments, sets, several)
    else:
        print_json(list(map(as_json, outcomes)))
    note(*range_notes(outcomes))
    for outcome in outcomes if arguments.output_dir else ():
        if isinstance(outcome, NoSet) and (path := _path(arguments, outcome, several)).exists():
            note(f"{path} is left from an earlier run, and may no longer install.")
    if not sets or (arguments.strict and any(in_doubt(outcomes))):
        raise no_day_error(outcomes)


def _path(arguments: argparse.Namespace, outcome: Outcome, several: bool) -> Path:
    target = f"-py{outcome.target.python}-{outcome.target.platform}" if several else ""
    name = f"requirements-{outcome.date}{target}.{SUFFIXES[arguments.format]}"
    return Path(arguments.output_dir, name)


def _write(arguments: argparse.Namespace, sets: Sequence[Resolution], several: bool) -> None:
    paths = [_path(arguments, found, several) for found in sets]
    for path, found in zip(paths, sets, strict=True):
        write_output(path, render(found, arguments.format), arguments.db)
    print_paths(paths, arguments.format)
