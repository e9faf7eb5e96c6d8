"""The grid as one self-contained web page."""

from __future__ import annotations

import base64
import datetime as dt
import hashlib
import re
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from importlib.resources import files
from itertools import product
from typing import Generic, TypeVar

import jinja2

from crawler.calendar.grid import LEGEND, Grid, Row, cell_of
from crawler.catalog.reader import Reader
from crawler.catalog.status import last_refresh
from crawler.formats.days import each_day
from crawler.formats.names import base_version, numbers_in
from crawler.formats.selectors import Selection
from crawler.formats.tags import Platform, Python, machine_of_tag, python_of_tags
from crawler.formats.target import machines_of
from crawler.formats.text import printable
from crawler.model import Wheel
from crawler.resolve.sets import NoSet

T = TypeVar("T", bound=Hashable)
_DATE = re.compile(r"(?<![0-9])(20[0-9]{2})(-?)([0-9]{2})\2([0-9]{2})(?![0-9])")


class _Table(Generic[T]):
    """Each distinct value once, referred to by number."""

    def __init__(self) -> None:
        self.numbers: dict[T, int] = {}

    def number(self, value: T) -> int:
        return self.numbers.setdefault(value, len(self.numbers))


def render_page(reader: Reader, selection: Selection, first: dt.date, last: dt.date) -> str:
    """Most days differ from the day before only in their dates. So dates are stored relative to
    the day, and each distinct text once, which makes a year a tenth of the size or less.
    """
    texts, details = _Table[str](), _Table[tuple[object, ...]]()
    grid = Grid(reader, selection, first)
    pythons, platforms = _choices(reader, selection._replace(first=first, last=last))
    views = {
        f"{python}|{platform}": [
            _row(row, first, last, texts, details) for row in grid.rows(python, platform)
        ]
        for python, platform in product(pythons, platforms)
    }
    assets = {name: _asset(f"page.{name}") for name in ("css", "js")}
    template = jinja2.Environment(autoescape=True).from_string(_asset("page.html"))
    template.environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return template.render(
        packages=selection.packages,
        refreshed=last_refresh(reader),
        pythons=list(map(str, pythons)),
        platforms=list(map(str, platforms)),
        chosen=_opening_view(views, machines_of(selection)).split("|"),
        legend=LEGEND,
        assets=assets,
        hashes={name: _policy_hash(text) for name, text in assets.items()},
        data={
            "package": selection.packages[0],
            "legend": LEGEND,
            "texts": list(texts.numbers),
            "details": list(details.numbers),
            "views": views,
        },
    )


def _opening_view(
    views: Mapping[str, list[dict[str, object]]], own: tuple[list[Python], list[Platform]]
) -> str:
    """Of those with the newest sets, the one most like the machine that made the page."""

    def merit(key: str) -> tuple[object, ...]:
        python, platform = key.split("|")
        newest_month = max((str(row["lastComplete"] or "")[:7] for row in views[key]), default="")
        is_own = platform in (str(own[1][0]), str(own[1][0].machine)), python == str(own[0][0])
        return newest_month, *is_own, not python.endswith("t"), numbers_in(python)

    return max(views, key=merit)


def _choices(reader: Reader, selection: Selection) -> tuple[list[Python], list[Platform]]:
    """Those selected, or else all that the first package was built for."""
    own_pythons, own_platforms = machines_of(selection)
    tags = reader.tags_with(selection._replace(packages=selection.packages[:1]))
    pythons = sorted({python for tag in tags if (python := python_of_tags(*tag[:2]))})
    machines = sorted({machine for tag in tags if (machine := machine_of_tag(tag[2])).processor})
    machines.sort(
        key=lambda machine: (machine.system, machine.processor not in ("x86_64", "amd64"))
    )
    return (
        own_pythons if selection.pythons else pythons or own_pythons,
        own_platforms if selection.platforms else machines or own_platforms,
    )


def _row(
    row: Row, first: dt.date, last: dt.date, texts: _Table[str], details: _Table[tuple[object, ...]]
) -> dict[str, object]:
    """From the month of the variant's first build, to that of its last if it is retired."""
    resolver = row.resolver
    built = [day for day in resolver.days() if first <= day <= last]
    start = max(first, built[0].replace(day=1)) if built else first
    if built and row.retired_on:
        last = min(
            last, (built[-1].replace(day=28) + dt.timedelta(4)).replace(day=1) - dt.timedelta(1)
        )
    cells, changes, base = [], {}, None
    for day in each_day(start, last):
        cell, *parts = _detail(row, day)
        cells.append(
            details.number(
                (cell, *(tuple(texts.number(_relative(t, day)) for t in part) for part in parts))
            )
        )
        for record in resolver.shelf.on(resolver.packages[0], day)[:1]:
            if base not in (None, today := base_version(record.wheel.version)):
                changes[str(day)] = today
            base = today
    return {
        "variant": row.variant,
        "retiredOn": row.retired_on and str(row.retired_on),
        "lastComplete": row.last_complete and str(row.last_complete),
        "start": str(start),
        "days": cells,
        "changes": changes,
    }


def _detail(row: Row, day: dt.date) -> tuple[str, Sequence[str], Sequence[str], Sequence[str]]:
    """The cell, the notes, the wheels, and the lines of the requirements file."""
    resolver = row.resolver
    outcome = resolver.on(day)
    if isinstance(outcome, NoSet):
        records = (r for package in resolver.packages for r in resolver.shelf.on(package, day))
        notes = [
            f"No set: {outcome.reason}."
            if outcome.is_certain
            else f"Cannot tell: {outcome.reason}."
        ]
        notes += [f"Try: {outcome.remedy}"] if outcome.remedy else []
        return cell_of(outcome), list(map(printable, notes)), [_wheel(r.wheel) for r in records], []
    wheels = list(map(_wheel, outcome.wheels))
    return cell_of(outcome), outcome.warnings, wheels, outcome.requirements().splitlines()


def _wheel(wheel: Wheel) -> str:
    return "\t".join((wheel.package, wheel.version, wheel.state, wheel.url))


@lru_cache(maxsize=2**14)
def _relative(text: str, day: dt.date) -> str:
    """Each date becomes its separator and its distance from the day, between control codes."""

    def mark(match: re.Match[str]) -> str:
        try:
            offset = (dt.date(int(match[1]), int(match[3]), int(match[4])) - day).days
        except ValueError:
            return match[0]
        return f"\x01{match[2]}\x02{offset}\x03"

    return _DATE.sub(mark, text)


def _asset(name: str) -> str:
    return files("crawler.calendar").joinpath(name).read_text(encoding="utf-8")


def _policy_hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
