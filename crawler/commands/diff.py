"""Show what changed between two nightlies: versions, and pins added, removed and moved.

With --pin, show every day between them on which one dependency's pin changed.
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping

from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.model.absence import advice
from crawler.model.builds import Nightly
from crawler.model.days import describe_days
from crawler.model.errors import CannotTellError, NotFoundError
from crawler.model.selectors import parse_package
from crawler.model.sets import Diff
from crawler.model.text import align, suggestion
from crawler.request import resolve_date
from crawler.resolver.diff import (
    UNREAD_METADATA,
    PinHistory,
    describe_change,
    diff,
    pin_history,
    unread_error,
)

EXAMPLE = "2026-04-01 2026-04-13 --variant cu130"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("days", nargs=2, metavar="DATE", help="the two nightlies")
    options.add_packages_and_variants(parser)
    options.add_pythons_and_platforms(parser)
    parser.add_argument("--pin", metavar="NAME", help="a dependency, or a word of it such as nccl")
    options.add_online(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, selection = options.settings_from(arguments), options.selection_from(arguments)
    before, after = (resolve_date(settings, day, selection) for day in arguments.days)
    if arguments.pin is not None:
        days = selection.between(min(before, after), max(before, after))
        _show_history(pin_history(settings, days, parse_package(arguments.pin)), arguments.format)
    else:
        _show_diff(diff(settings, selection, Nightly(before), Nightly(after)), arguments.format)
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


def _describe(pins: Mapping[str, str]) -> str:
    return " ".join(name + constraint for name, constraint in sorted(pins.items())) or "nothing"
