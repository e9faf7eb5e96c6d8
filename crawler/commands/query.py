"""Look up wheels in the catalog."""

from __future__ import annotations

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import groupby

from crawler.cli import options
from crawler.cli.output import note, print_lines
from crawler.lookup.wheels import LookupResult, Matches, look_up
from crawler.model import log
from crawler.model.absence import absence_error, may_be_more
from crawler.model.days import describe_age
from crawler.model.errors import NotFoundError
from crawler.model.settings import Settings
from crawler.model.tags import Python, machine_of_tag, python_of_tags
from crawler.model.text import align, count, plain
from crawler.model.wheel import Wheel
from crawler.request import interpret
from crawler.request.arguments import Request

EXAMPLE = "--date 2023-06-01 --package torch"
_HEADINGS = ("PACKAGE", "VERSION", "VARIANT", "STATE", "PYTHON", "PLATFORM")
_MOST_URLS = 5


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_naming(parser, "default: everything")
    options.add_channel(parser)
    options.add_selection(parser)
    options.add_state(parser, "listed, unlisted, unchecked or gone")
    options.add_online(parser)
    options.add_format(parser, *WHEEL_FORMATS)


def run(arguments: argparse.Namespace) -> int:
    settings, raw = options.settings_from(arguments), options.raw_arguments_from(arguments)
    request = interpret(settings, raw)
    selection = request.selection
    hides_gone = arguments.format == "urls" and "gone" not in selection.states
    states: Counter[str] = Counter()

    def shown(wheels: Iterable[Wheel]) -> Iterator[Wheel]:
        for wheel in wheels:
            states[wheel.state] += 1
            if not (hides_gone and wheel.state == "gone"):
                yield wheel

    # Notes follow the wheels, where a long table cannot hide them. Online, they tell of progress.
    with (
        log.recorded(hold=not settings.online) as notes,
        (_nightlies if selection.channel == "nightly" else _releases)(settings, request) as found,
    ):
        has_listener = print_lines(WHEEL_FORMATS[arguments.format](shown(found.wheels)))
    if has_listener:
        note(*(() if settings.online else notes))
        if unchecked := states["unchecked"]:
            is_nightly = selection.channel == "nightly"
            why = "as PyTorch purges old nightlies" if is_nightly else "as no page lists it"
            note(
                f"{count(unchecked, 'wheel')} unchecked: on record, but the URL may be dead, {why}."
            )
        note(*found.caveats)
    if found.error:
        raise found.error
    if hides_gone and states["gone"]:
        message = f"Left out {count(states['gone'], 'gone wheel')}; --state gone shows them."
        if states["gone"] == states.total():
            raise NotFoundError(message)
        note(message)
    return 0


@contextmanager
def _nightlies(settings: Settings, request: Request) -> Iterator[Matches]:
    with look_up(settings, request.selection, latest=request.latest) as found:
        if found.latest:
            note(f"The newest match is from {found.latest}: {describe_age(found.latest)}.")
        error = absence_error(found.absence, found.nearest) if found.absence else None
        yield Matches(found.wheels, error, tuple(_caveats(found)))


def _releases(settings: Settings, request: Request) -> AbstractContextManager[Matches]:
    from crawler.lookup.releases import look_up_releases  # A nightly's lookup has no use for it.

    return look_up_releases(settings, request.selection, latest=request.latest)


def _caveats(found: LookupResult) -> Iterator[str]:
    for absence in found.missing:
        names = ", ".join(map(str, absence.selection.constraints or absence.selection.packages))
        yield from f"{names}: {absence_error(absence)}".splitlines()
    if found.doubt:
        yield may_be_more(found.doubt)


def wheel_table(wheels: Iterable[Wheel]) -> Iterator[str]:
    """Yield a table with one block for each day or channel. A short answer ends with its URLs."""
    first: list[Wheel] = []
    for title, grouped in groupby(wheels, key=_title):
        of_day = list(grouped)
        if first:
            yield ""
        yield from (title, *align([_HEADINGS, *_rows(of_day)]))
        first = [*first, *of_day][: _MOST_URLS + 1]
    if len(first) <= _MOST_URLS and (urls := [w.url for w in first if w.state != "gone"]):
        yield from ("", *urls)


def _title(wheel: Wheel) -> str:
    is_nightly = wheel.channel == "nightly"
    return str(wheel.date or "No date") if is_nightly else f"The {wheel.channel} channel"


def _state(wheel: Wheel) -> str:
    is_dated = wheel.state == "gone" and wheel.checked_at
    return f"gone (checked {wheel.checked_at:%Y-%m-%d})" if is_dated else wheel.state


def _rows(wheels: Iterable[Wheel]) -> list[tuple[str, ...]]:
    builds: dict[tuple[str, ...], dict[str, list[Wheel]]] = defaultdict(lambda: defaultdict(list))
    for wheel in wheels:
        build = builds[wheel.package, wheel.version, wheel.variant or "any", _state(wheel)]
        build[str(machine_of_tag(wheel.platform))].append(wheel)
    rows = []
    for key, by_machine in builds.items():
        # Platforms share a row only if they have the same Pythons, so no row implies a wheel.
        machines_by_pythons = defaultdict(list)
        for machine in sorted(by_machine):
            machines_by_pythons[_pythons(by_machine[machine])].append(machine)
        rows += [
            (*key, pythons, _machines(names)) for pythons, names in machines_by_pythons.items()
        ]
    return rows


def _pythons(wheels: list[Wheel]) -> str:
    """Abbreviate the wheels' Pythons, as in `3.10-3.14 3.13t-3.14t`."""
    exact, others = set(), set()
    for wheel in wheels:
        if python := python_of_tags(wheel.python, wheel.abi):
            exact.add(python)
        else:
            others.add(wheel.python if wheel.abi == "none" else f"{wheel.python}-{wheel.abi}")
    runs: list[list[Python]] = []
    for python in sorted(exact, key=lambda python: (python.free_threaded, python)):
        if runs and runs[-1][-1] == python._replace(minor=python.minor - 1):
            runs[-1].append(python)
        else:
            runs.append([python])
    spans = (f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return " ".join((*spans, *sorted(others)))


def _machines(names: list[str]) -> str:
    """Abbreviate platforms, as in `linux_aarch64/x86_64 win_amd64`."""
    by_system = defaultdict(list)
    for system, underscore, processor in (name.partition("_") for name in names):
        by_system[system + underscore].append(processor)
    return " ".join(system + "/".join(processors) for system, processors in by_system.items())


def _json_lines(wheels: Iterable[Wheel]) -> Iterator[str]:
    """Stream JSON, indented as by `json.dumps`, which holds it all and is ten times slower."""
    import json

    encode = json.JSONEncoder(separators=(",\n    ", ": "), default=plain).encode
    opening = "["
    for wheel in wheels:
        fields = wheel._asdict() | {"channel": wheel.channel}
        yield f"{opening}\n  {{\n    {encode(fields)[1:-1]}"
        opening = "  },"
    yield "[]" if opening == "[" else "  }\n]"


def _csv_lines(wheels: Iterable[Wheel]) -> Iterator[str]:
    import csv

    class Line:
        write = str  # `writerow` returns what this does.

    row = csv.writer(Line, lineterminator="").writerow
    yield row(Wheel._fields)
    yield from (row([field and plain(field) for field in wheel]) for wheel in wheels)


WHEEL_FORMATS: dict[str, Callable[[Iterable[Wheel]], Iterator[str]]] = {
    "table": wheel_table,
    "json": _json_lines,
    "csv": _csv_lines,
    "urls": lambda wheels: (wheel.url for wheel in wheels),
}
