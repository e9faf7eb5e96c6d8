"""Show what changed between two nightlies: versions, and pins added, removed and moved.

With --pin, show every day between them on which one dependency's pin changed.
"""

from __future__ import annotations

import argparse
import datetime as dt
from typing import NamedTuple

from crawler.catalog.reader import Reader, Record
from crawler.cli import online, options
from crawler.cli.explain import check_names
from crawler.cli.output import PROGRAM, note, print_json, print_lines
from crawler.errors import CannotTellError, NotFoundError
from crawler.formats.days import describe_spans, each_day, spans_of
from crawler.formats.selectors import parse_date, parse_package
from crawler.formats.target import one_target
from crawler.formats.text import align, suggestion
from crawler.model import CORE_PACKAGES, Gaps
from crawler.resolve.changes import (
    Constraints,
    build_of,
    describe_change,
    matching,
    pin_changes,
    recorded_constraints,
)
from crawler.resolve.resolver import Resolver
from crawler.resolve.shelf import Shelf

_UNREAD = "The metadata is unread or unreadable; --online fetches what is missing."


class _Stretch(NamedTuple):
    """Nightlies in a row that pin a dependency alike."""

    first: dt.date
    last: dt.date
    pins: Constraints


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("days", nargs=2, metavar="DATE", help="the two nightlies")
    options.add_packages_and_variants(parser)
    options.add_pythons_and_platforms(parser)
    parser.add_argument("--pin", metavar="NAME", help="a dependency, or a word of it such as nccl")
    online.add_online(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    selection = options.selection_from(arguments)
    target, packages = one_target(selection), selection.packages or CORE_PACKAGES
    days = list(map(parse_date, arguments.days))
    dependency = None if arguments.pin is None else parse_package(arguments.pin)
    if dependency:
        days, packages = each_day(min(days), max(days)), packages[:1]

    def find_gaps(reader: Reader, gaps: Gaps) -> None:
        shelf = Shelf(reader, target)
        builds = [build_of(shelf, package, day) for package in packages for day in days]
        gaps.wheels.update(r.path for r in builds if r and not r.metadata_id)
        gaps.packages.update(p for p in packages if not reader.last_looked_for(p, target.variant))

    if arguments.online:
        online.go_online(arguments, target.variant, find_gaps)
    with Reader(arguments.db) as reader:
        check_names(reader, selection)
        resolver = Resolver(reader, target, packages[:1])
        if dependency:
            _history(resolver.shelf, packages[0], dependency, days, arguments.format)
            return 0
        for day in days:
            if not build_of(resolver.shelf, packages[0], day):
                resolver.require(day)
        _compare(resolver.shelf, packages, days, arguments.format)
    return 0


def _compare(shelf: Shelf, packages: tuple[str, ...], days: list[dt.date], form: str) -> None:
    versions, changes, unread = {}, [], []
    for package in packages:
        builds = [build_of(shelf, package, day) for day in days]
        versions[package] = [build and build.wheel.version for build in builds]
        before, after = (recorded_constraints(shelf, build) for build in builds)
        if before is not None and after is not None:
            changes += pin_changes(package, before, after)
        elif all(builds):
            unread.append(package)
    if form == "json":
        print_json(
            {
                "from": days[0],
                "to": days[1],
                "versions": [
                    {"package": p, "before": v[0], "after": v[1]} for p, v in versions.items()
                ],
                "pins": [change._asdict() for change in changes],
                "unread": unread,
            }
        )
    else:
        rows = [(p, v[0] or "none known", v[1] or "none known") for p, v in versions.items()]
        table = align([("PACKAGE", "PIN", "DEPENDENCY", ""), *map(describe_change, changes)])
        pins = table if changes else [] if unread else ["No pin changed."]
        print_lines([*align([("PACKAGE", *map(str, days)), *rows]), "", *pins])
    if unread:
        raise CannotTellError(f"Cannot tell the pins of {', '.join(unread)}. {_UNREAD}")


def _history(shelf: Shelf, package: str, dependency: str, days: list[dt.date], form: str) -> None:
    builds: dict[dt.date, Record | None] = {day: build_of(shelf, package, day) for day in days}
    known = {d: c for d, b in builds.items() if (c := recorded_constraints(shelf, b)) is not None}
    stretches: list[_Stretch] = []
    for day, constraints in known.items():
        pins = matching(constraints, dependency)
        if stretches and stretches[-1].pins == pins:
            stretches[-1] = stretches[-1]._replace(last=day)
        else:
            stretches.append(_Stretch(day, day, pins))
    unread = [day for day, build in builds.items() if build and day not in known]
    uncovered = [d for d, build in builds.items() if not build and not shelf.covers(package, d)]
    if form == "json":
        print_json(
            {
                "package": package,
                "dependency": dependency,
                "history": [{"from": s.first, "to": s.last, "pins": s.pins} for s in stretches],
                "unknown": sorted(unread + uncovered),
            }
        )
    elif stretches:
        rows = [(str(s.first), str(s.last), _describe(s.pins)) for s in stretches]
        print_lines(align([("FIRST", "LAST", f"{package.upper()} PINS"), *rows]))
    _note_unknown(shelf, package, unread, uncovered)
    # Days between two that pin alike are taken to pin the same; others could hide a change.
    if any(not any(s.first < day < s.last for s in stretches) for day in (*unread, *uncovered)):
        raise CannotTellError("The pin may have changed on a day that is not known.")
    if not any(stretch.pins for stretch in stretches):
        hint = suggestion(dependency, {name for pins in known.values() for name in pins})
        raise NotFoundError(f"No {package} of those days pins {dependency!r}.{hint}")


def _describe(pins: Constraints) -> str:
    return " ".join(name + constraint for name, constraint in sorted(pins.items())) or "nothing"


def _note_unknown(
    shelf: Shelf, package: str, unread: list[dt.date], uncovered: list[dt.date]
) -> None:
    if unread:
        note(f"The pins of {describe_spans(spans_of(unread))} are not known. {_UNREAD}")
    if uncovered:
        selection = shelf.selection(package)._replace(first=uncovered[0], last=uncovered[-1])
        note(
            f"Not covered: {describe_spans(spans_of(uncovered))}."
            f" Try: {PROGRAM} probe {selection.as_options()}"
        )
