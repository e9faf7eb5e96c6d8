"""Turn a day or a pin into wheels that install together, as a requirements file.

The day is the build date of the first package.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from crawler.cli import options
from crawler.cli.output import note, print_lines, print_paths
from crawler.files import write_output
from crawler.model.errors import InputError
from crawler.resolver.days import Answer, no_day_error, resolve_selection
from crawler.resolver.output import SUFFIXES, json_text, render
from crawler.resolver.resolution import Resolution
from crawler.resolver.unresolvable import Outcome, Unresolvable, in_doubt, resolved

EXAMPLE = "2026-04-13 --variant cu130 --online -o nightly.txt"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_naming(parser, "default: torch torchvision torchaudio")
    options.add_channel(parser)
    options.add_selection(parser)
    options.add_hardware(parser)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("-o", "--output", type=Path, metavar="FILE", help="write the text here")
    where.add_argument(
        "--output-dir", type=Path, metavar="DIR", help="write one file a day and target here"
    )
    options.add_hashes(parser)
    parser.add_argument("--strict", action="store_true", help="refuse a set that is unverified")
    options.add_online(parser)
    options.add_format(parser, *SUFFIXES)


def run(arguments: argparse.Namespace) -> int:
    if arguments.hashes and arguments.format == "pins":
        raise InputError("--hashes adds to URLs, and --format pins has none")
    if arguments.hashes and arguments.format == "uv":
        note("The sources have no hashes, as uv refuses them there. uv.lock will have them.")
    settings, request = (
        options.settings_from(arguments),
        options.request_from(arguments, for_set=True),
    )
    if request.selection.constraints:  # Of the days that a range of versions allows.
        request = request.or_latest()
    is_range = request.selection.first and not (request.latest or request.is_one_day)
    if is_range and not (arguments.output_dir or arguments.format == "json"):
        raise InputError("a range needs --output-dir, or --format json")
    answer = resolve_selection(
        settings,
        request.selection,
        latest=request.latest,
        is_one_day=request.is_one_day,
        strict=arguments.strict,
        hashes=arguments.hashes,
    )
    (_show_range if answer.is_range else _show_one_day)(arguments, answer)
    return 0


def _show_one_day(arguments: argparse.Namespace, answer: Answer) -> None:
    if arguments.format == "json" and len(resolved(answer.outcomes)) < len(answer.outcomes):
        print_lines(json_text(answer.outcomes).splitlines())
    sets = answer.sets()
    note(*answer.notes)
    if arguments.output_dir:
        _write_each(arguments, sets, several=len(sets) > 1)
    else:
        _emit(arguments, render(sets, arguments.format, hashes=arguments.hashes))


def _show_range(arguments: argparse.Namespace, answer: Answer) -> None:
    outcomes = answer.outcomes
    sets, several = resolved(outcomes), len({outcome.target for outcome in outcomes}) > 1
    has_failed = not sets or (arguments.strict and any(in_doubt(outcomes)))
    if arguments.output_dir:
        _write_each(arguments, sets, several)
    elif not (has_failed and arguments.output):
        _emit(arguments, json_text(outcomes, hashes=arguments.hashes, as_list=True))
    note(*answer.notes)
    for outcome in outcomes if arguments.output_dir else ():
        if (
            isinstance(outcome, Unresolvable)
            and (path := _path(arguments, outcome, several)).exists()
        ):
            note(f"{path} is left from an earlier run, and may no longer install.")
    if has_failed:
        raise no_day_error(outcomes)


def _emit(arguments: argparse.Namespace, text: str) -> None:
    if arguments.output and str(arguments.output) != "-":
        write_output(arguments.output.expanduser(), text, arguments.db)
    else:
        print_lines(text.splitlines())


def _path(arguments: argparse.Namespace, outcome: Outcome, several: bool) -> Path:
    target = f"-py{outcome.target.python}-{outcome.target.platform}" if several else ""
    name = f"requirements-{outcome.build}{target}.{SUFFIXES[arguments.format]}"
    return Path(arguments.output_dir, name)


def _write_each(arguments: argparse.Namespace, sets: Sequence[Resolution], several: bool) -> None:
    texts = {
        _path(arguments, found, several): render([found], arguments.format, hashes=arguments.hashes)
        for found in sets
    }
    for path, text in texts.items():
        write_output(path, text, arguments.db)
    print_paths(list(texts), arguments.format)
