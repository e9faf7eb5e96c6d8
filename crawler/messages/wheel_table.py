"""Many wheels as few rows: those that differ only by Python or platform share one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from crawler.model.tags import Python, machine_of_tag, python_of_tags
from crawler.model.text import align
from crawler.model.wheel import Wheel

_HEADINGS = ("PACKAGE", "VERSION", "VARIANT", "STATE", "PYTHON", "PLATFORM")
_MOST_URLS = 5


def wheel_table(wheels: Iterable[Wheel]) -> Iterator[str]:
    """One block a day. A short answer ends with its URLs."""
    first: list[Wheel] = []
    for day, grouped in groupby(wheels, key=lambda wheel: wheel.date):
        of_day = list(grouped)
        if first:
            yield ""
        yield from (str(day or "No date"), *align([_HEADINGS, *_rows(of_day)]))
        first = [*first, *of_day][: _MOST_URLS + 1]
    if len(first) <= _MOST_URLS and (urls := [w.url for w in first if w.state != "gone"]):
        yield from ("", *urls)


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
    """`3.10-3.14 3.13t-3.14t`."""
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
    """`linux_aarch64/x86_64 win_amd64`."""
    by_system = defaultdict(list)
    for system, underscore, processor in (name.partition("_") for name in names):
        by_system[system + underscore].append(processor)
    return " ".join(system + "/".join(processors) for system, processors in by_system.items())
