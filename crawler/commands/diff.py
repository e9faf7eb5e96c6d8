"""Show what changed between two builds: versions, and pins added, removed and moved.

With --pin, show every day or release between them on which one dependency's pin changed.
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from itertools import groupby

from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.model.absence import advice
from crawler.model.builds import Release, day_of_nightly
from crawler.model.days import describe_days
from crawler.model.errors import CannotTellError, InputError, NotFoundError
from crawler.model.selectors import parse_package
from crawler.model.sets import Diff
from crawler.model.text import align, suggestion
from crawler.request import resolve_compared
from crawler.resolver.diff import (
    UNREAD_METADATA,
    PinHistory,
    describe_change,
    diff,
    matching,
    pin_history,
    release_pin_history,
    unread_error,
)

EXAMPLE = "2026-04-01 2026-04-13 --variant cu130"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "days", nargs=2, metavar="BUILD", help="two days, or releases such as 2.9.1"
    )
    options.add_packages_and_variants(parser)
    options.add_pythons_and_platforms(parser)
    parser.add_argument("--pin", metavar="NAME", help="a dependency, or a word of it such as nccl")
    options.add_online(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, selection = options.settings_from(arguments), options.selection_from(arguments)
    ends = before, after = [resolve_compared(settings, end, selection) for end in arguments.days]
    releases = [end for end in ends if isinstance(end, Release)]
    if arguments.pin is None:
        _show_diff(diff(settings, selection, before, after), arguments.format)
    elif not releases:
        days = selection.between(*sorted(map(day_of_nightly, ends)))
        _show_history(pin_history(settings, days, parse_package(arguments.pin)), arguments.format)
    elif releases == ends:
        dependency = parse_package(arguments.pin)
        history = release_pin_history(settings, selection, releases)
        _show_release_history(history, selection.first_package, dependency, arguments.format)
    else:
        raise InputError("--pin takes two days or two releases, and not one of each")
    return 0


def _show_diff(found: Diff, form: str) -> None:
    if form == "json":
        print_json(
            {
                "from": found.before,
                "to": found.after,
                "versions": [change._asdict() for change in found.versions],
                "pins": [change._asdict() for change in found.pins],
                "unread": found.unread,
            }
        )
    else:
        rows = [(p, old or "none known", new or "none known") for p, old, new in found.versions]
        table = align([("PACKAGE", "PIN", "DEPENDENCY", ""), *map(describe_change, found.pins)])
        pins = table if found.pins else [] if found.unread else ["No pin changed."]
        print_lines([*align([("PACKAGE", str(found.before), str(found.after)), *rows]), "", *pins])
    if found.unread:
        raise unread_error(found.unread)


def _show_history(history: PinHistory, form: str) -> None:
    package, dependency, spans = history.package, history.dependency, history.spans
    if form == "json":
        print_json(
            {
                "package": package,
                "dependency": dependency,
                "history": [{"from": d.first, "to": d.last, "pins": pins} for d, pins in spans],
                "unknown": history.unknown,
            }
        )
    elif spans:
        rows = [(str(days.first), str(days.last), _describe(pins)) for days, pins in spans]
        print_lines(align([("FIRST", "LAST", f"{package.upper()} PINS"), *rows]))
    if history.unread:
        note(f"The pins of {describe_days(history.unread)} are not known. {UNREAD_METADATA}")
    if doubt := history.uncovered:
        note(f"Not covered: {describe_days(doubt.uncovered)}. {advice(doubt.remedy)}")
    if not history.is_certain:
        raise CannotTellError("The pin may have changed on a day that is not known.")
    if not any(span.pins for span in spans):
        hint = suggestion(dependency, history.pinned)
        raise NotFoundError(f"No {package} of those days pins {dependency!r}.{hint}")


def _show_release_history(
    history: Mapping[Release, Mapping[str, str]], package: str, dependency: str, form: str
) -> None:
    runs = groupby(history, key=lambda release: matching(history[release], dependency))
    listed = [(list(map(str, releases)), pins) for pins, releases in runs]
    if form == "json":
        spans = [{"from": names[0], "to": names[-1], "pins": pins} for names, pins in listed]
        print_json({"package": package, "dependency": dependency, "history": spans, "unknown": []})
    elif listed:
        rows = [(names[0], names[-1], _describe(pins)) for names, pins in listed]
        print_lines(align([("FIRST", "LAST", f"{package.upper()} PINS"), *rows]))
    if not any(pins for _, pins in listed):
        hint = suggestion(dependency, {name for pins in history.values() for name in pins})
        raise NotFoundError(f"No {package} of those releases pins {dependency!r}.{hint}")


def _describe(pins: Mapping[str, str]) -> str:
    return " ".join(name + constraint for name, constraint in sorted(pins.items())) or "nothing"
