"""Turn a date into wheels that install together, as a requirements file.

The date is the build date of the first package.
"""

from __future__ import annotations

import argparse
import datetime as dt
from collections.abc import Sequence
from pathlib import Path

from crawler.catalog.reader import Reader
from crawler.cli import online, options
from crawler.cli.day_files import no_day_error, note_days
from crawler.cli.explain import NEVER_CRAWLED, check_names
from crawler.cli.output import PROGRAM, note, print_json, print_lines
from crawler.cli.set_formats import SUFFIXES, as_json, render
from crawler.errors import CannotTellError, CrawlerError, InputError, NotFoundError
from crawler.files import write_atomically
from crawler.formats.days import describe_age, each_day
from crawler.formats.selectors import Selection
from crawler.formats.target import targets_of
from crawler.model import CORE_PACKAGES, Gaps, utc_today
from crawler.resolve.doubts import other_pythons
from crawler.resolve.resolver import RETIRED_AFTER, Resolver, retired_on
from crawler.resolve.sets import NoSet, WheelSet, in_doubt


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_package_arguments(parser, "default: torch torchvision torchaudio")
    options.add_selection(parser)
    parser.add_argument(
        "--output-dir", type=Path, metavar="DIR", help="write one file a day and target here"
    )
    parser.add_argument("--strict", action="store_true", help="refuse a set that is unverified")
    online.add_online(parser)
    options.add_format(parser, *SUFFIXES)


def run(arguments: argparse.Namespace) -> int:
    selection = options.selection_from(arguments)
    selection = selection._replace(packages=selection.packages or CORE_PACKAGES)
    if not (arguments.latest or selection.first):
        raise InputError("name the day with --date, or give --latest, --last, or --from with --to")
    targets = targets_of(selection)
    is_single = len(targets) == 1 and (arguments.latest or arguments.date is not None)
    if not (is_single or arguments.output_dir or arguments.format == "json"):
        raise InputError("a range or several targets need --output-dir, or --format json")

    def resolve(reader: Reader, gaps: Gaps) -> tuple[list[Resolver], list[dt.date]]:
        resolvers = [
            Resolver(reader, target, selection.packages, strict=arguments.strict, gaps=gaps)
            for target in targets
        ]
        return resolvers, _days(resolvers, selection, arguments.latest)

    def find_gaps(reader: Reader, gaps: Gaps) -> None:
        resolvers, days = resolve(reader, gaps)
        for resolver in resolvers:
            # With no day at hand, any day shows which pages have not been read.
            for day in days or [utc_today()]:
                resolver.on(day)

    if arguments.online:
        online.go_online(arguments, targets[0].variant, find_gaps)
    with Reader(arguments.db) as reader:
        check_names(reader, selection)
        if not reader.setting("index_url"):
            note(NEVER_CRAWLED)
        resolvers, days = resolve(reader, Gaps(set(), set()))
        if arguments.latest:
            _note_latest(resolvers, selection, days)
        if arguments.latest or arguments.date is not None:
            _one_day(arguments, resolvers, days[0])
        else:
            _range(arguments, resolvers, days)
    return 0


def _days(resolvers: Sequence[Resolver], selection: Selection, latest: bool) -> list[dt.date]:
    if selection.first and not latest:
        return each_day(selection.first, selection.last or max(selection.first, utc_today()))
    for day in _candidate_days(resolvers[0], selection):
        if all(isinstance(resolver.on(day), WheelSet) for resolver in resolvers):
            return [day]
    return []


def _candidate_days(resolver: Resolver, selection: Selection) -> list[dt.date]:
    """Newest first."""
    first, last = selection.first or dt.date.min, selection.last or dt.date.max
    return [day for day in reversed(resolver.days()) if first <= day <= last]


def _note_latest(resolvers: Sequence[Resolver], selection: Selection, days: list[dt.date]) -> None:
    if not days:
        raise _no_latest(resolvers, selection)
    note(f"The newest complete set is from {days[0]}: {describe_age(days[0], utc_today())}.")
    newer = (day for day in _candidate_days(resolvers[0], selection) if day > days[0])
    passed = (resolver.on(day) for day in newer for resolver in resolvers)
    if doubt := next(in_doubt(passed), None):
        note(f"{doubt.date} may have one too: {doubt.reason}. Try: {doubt.remedy}")
    package, variant = selection.packages[0], selection.variants[0]
    reader = resolvers[0].shelf.reader
    if ended := retired_on(reader, package, variant):
        note(f"{variant} looks retired: its last {package} is from {ended}, and others go on.")
    elif not reader.last_looked_for(package):
        newest, read = resolvers[0].days()[-1], reader.last_looked_for(package, variant)
        if read and read - newest > RETIRED_AFTER:
            note(f"{variant} may be retired: its page has no such {package} after {newest}.")


def _no_latest(resolvers: Sequence[Resolver], selection: Selection) -> CrawlerError:
    for resolver in resolvers:
        days = _candidate_days(resolver, selection)
        if not days:
            return _nothing_known(resolver, selection)
        if isinstance(newest := resolver.on(days[0]), NoSet):
            note("No day in the catalog has a complete set. On the newest:")
            return resolver.error(newest)
    return NotFoundError("No day in the catalog has a complete set for all of these targets.")


def _nothing_known(resolver: Resolver, selection: Selection) -> CrawlerError:
    reader, target, package = resolver.shelf.reader, resolver.shelf.target, selection.packages[0]
    wanted = target.selection(*selection.packages)._replace(
        first=selection.first, last=selection.last
    )
    newest = reader.narrow_to_latest(wanted._replace(packages=(package,), pythons=()))
    return CannotTellError(
        f"The catalog knows no such {package} for {target}."
        f"{other_pythons(reader, newest, target.python)}\n"
        f"Days that it does not cover may have one. Try: {PROGRAM} probe {wanted.as_options()}"
    )


def _one_day(arguments: argparse.Namespace, resolvers: Sequence[Resolver], day: dt.date) -> None:
    try:
        sets = [resolver.require(day) for resolver in resolvers]
    except CrawlerError:
        if arguments.format == "json":
            _print_json([resolver.on(day) for resolver in resolvers])
        raise
    note(*dict.fromkeys(warning for found in sets for warning in found.warnings))
    if arguments.output_dir:
        _write(arguments, sets, several=len(sets) > 1)
    elif arguments.format == "json":
        _print_json(sets)
    else:
        print_lines(render(sets[0], arguments.format).splitlines())


def _print_json(outcomes: Sequence[WheelSet | NoSet]) -> None:
    print_json(as_json(outcomes[0]) if len(outcomes) == 1 else list(map(as_json, outcomes)))


def _range(
    arguments: argparse.Namespace, resolvers: Sequence[Resolver], days: list[dt.date]
) -> None:
    outcomes = [resolver.on(day) for day in days for resolver in resolvers]
    sets = [outcome for outcome in outcomes if isinstance(outcome, WheelSet)]
    if arguments.output_dir:
        _write(arguments, sets, several=len(resolvers) > 1)
    else:
        print_json(list(map(as_json, outcomes)))
    for resolver in resolvers:
        note_days(resolver, list(map(resolver.on, days)))
        if arguments.output_dir:
            _note_leftovers(arguments, resolver, days, several=len(resolvers) > 1)
    if not sets or (arguments.strict and any(in_doubt(outcomes))):
        raise no_day_error(outcomes)


def _note_leftovers(
    arguments: argparse.Namespace, resolver: Resolver, days: list[dt.date], *, several: bool
) -> None:
    _, python, platform = resolver.shelf.target
    for day in days:
        path = _path(arguments, day, python, platform, several)
        if isinstance(resolver.on(day), NoSet) and path.exists():
            note(f"{path} is left from an earlier run, and may no longer install.")


def _path(
    arguments: argparse.Namespace, day: dt.date, python: object, platform: object, several: bool
) -> Path:
    target = f"-py{python}-{platform}" if several else ""
    return Path(arguments.output_dir, f"requirements-{day}{target}.{SUFFIXES[arguments.format]}")


def _write(arguments: argparse.Namespace, sets: Sequence[WheelSet], *, several: bool) -> None:
    paths = [_path(arguments, s.date, s.python, s.platform, several) for s in sets]
    for path, found in zip(paths, sets, strict=True):
        write_atomically(path, render(found, arguments.format))
    if arguments.format == "json":
        print_json(paths)
    else:
        print_lines(map(str, paths))
