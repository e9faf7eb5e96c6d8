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

from crawler.calendar.grid import (
    LEGEND,
    cell_of,
    days_to_show,
    last_complete,
    resolvers_with_builds,
    retirement_of,
)
from crawler.catalog.crawls import last_refresh
from crawler.catalog.reader import Reader
from crawler.messages.absence import advice
from crawler.messages.sets import reason_of, wheel_set
from crawler.model.days import Span, each_day
from crawler.model.names import base_version, numbers_in
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.tags import Platform, Python, machine_of_tag, pythons_built_for
from crawler.model.target import platforms_for, pythons_for
from crawler.model.text import printable
from crawler.model.wheel import Wheel
from crawler.operations.answering import Inquiry, inquire
from crawler.resolve.outcomes import NoSet
from crawler.resolve.resolver import Resolver

T = TypeVar("T", bound=Hashable)
_DATE = re.compile(r"(?<![0-9])(20[0-9]{2})(-?)([0-9]{2})\2([0-9]{2})(?![0-9])")


class _Table(Generic[T]):
    """Each distinct value once, referred to by number."""

    def __init__(self) -> None:
        self.numbers: dict[T, int] = {}

    def number(self, value: T) -> int:
        return self.numbers.setdefault(value, len(self.numbers))


def calendar_page(settings: Settings, selection: Selection, *, latest: bool = False) -> str:
    with inquire(settings, selection, needs_crawl=True) as inquiry:
        days = days_to_show(inquiry.reader, selection, latest=latest, default=None)
        return _render(inquiry, selection.between(*days), days)


def _render(inquiry: Inquiry, selection: Selection, days: Span) -> str:
    """Most days differ from the day before only in their dates. So dates are stored relative to
    the day, and each distinct text once, which makes a year a tenth of the size or less.
    """
    texts, details = _Table[str](), _Table[tuple[object, ...]]()
    reader = inquiry.reader
    pythons, platforms = _choices(reader, selection)
    views = {
        f"{python}|{platform}": [
            _row(resolver, *days, texts, details)
            for resolver in resolvers_with_builds(inquiry, selection, python, platform)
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
        chosen=_opening_view(views, selection).split("|"),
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


def _opening_view(views: Mapping[str, list[dict[str, object]]], selection: Selection) -> str:
    """Of those with the newest sets, the one most like the machine that made the page."""

    (own_python, *_), (own_platform, *_) = pythons_for(selection), platforms_for(selection)

    def merit(key: str) -> tuple[object, ...]:
        python, platform = key.split("|")
        newest_month = max((str(row["lastComplete"] or "")[:7] for row in views[key]), default="")
        is_own = (
            platform in (str(own_platform), str(own_platform.machine)),
            python == str(own_python),
        )
        return newest_month, *is_own, not python.endswith("t"), numbers_in(python)

    return max(views, key=merit)


def _choices(reader: Reader, selection: Selection) -> tuple[list[Python], list[Platform]]:
    """Those selected, or else all that the first package was built for."""
    own_pythons, own_platforms = pythons_for(selection), platforms_for(selection)
    tags = reader.tags_with(selection.of(selection.first_package))
    pythons = pythons_built_for(tags)
    machines = sorted(
        {machine for tag in tags if (machine := machine_of_tag(tag.platform)).processor}
    )
    machines.sort(
        key=lambda machine: (machine.system, machine.processor not in ("x86_64", "amd64"))
    )
    return (
        own_pythons if selection.pythons else pythons or own_pythons,
        own_platforms if selection.platforms else machines or own_platforms,
    )


def _row(
    resolver: Resolver,
    first: dt.date,
    last: dt.date,
    texts: _Table[str],
    details: _Table[tuple[object, ...]],
) -> dict[str, object]:
    """From the month of the variant's first build, to that of its last if it is retired."""
    retired, newest = retirement_of(resolver), last_complete(resolver, last)
    built = [day for day in resolver.days() if first <= day <= last]
    start = max(first, built[0].replace(day=1)) if built else first
    if built and retired:
        last = min(
            last, (built[-1].replace(day=28) + dt.timedelta(4)).replace(day=1) - dt.timedelta(1)
        )
    cells, changes, base = [], {}, None
    for day in each_day(start, last):
        cell, *parts = _detail(resolver, day)
        cells.append(
            details.number(
                (cell, *(tuple(texts.number(_relative(t, day)) for t in part) for part in parts))
            )
        )
        for record in resolver.candidates.on(resolver.first_package, day)[:1]:
            if base not in (None, today := base_version(record.wheel.version)):
                changes[str(day)] = today
            base = today
    return {
        "variant": resolver.target.variant,
        "retiredOn": retired and str(retired.last_known),
        "lastComplete": newest and str(newest),
        "start": str(start),
        "days": cells,
        "changes": changes,
    }


def _detail(
    resolver: Resolver, day: dt.date
) -> tuple[str, Sequence[str], Sequence[str], Sequence[str]]:
    """The cell, the notes, the wheels, and the lines of the requirements file."""
    outcome = resolver.on(day)
    if isinstance(outcome, NoSet):
        records = (r for name in resolver.packages for r in resolver.candidates.on(name, day))
        verdict = "No set" if outcome.is_certain else "Cannot tell"
        notes = filter(None, (f"{verdict}: {reason_of(outcome)}.", advice(outcome.remedy)))
        return cell_of(outcome), list(map(printable, notes)), [_wheel(r.wheel) for r in records], []
    found = wheel_set(outcome)
    wheels = list(map(_wheel, found.wheels))
    return cell_of(outcome), found.warnings, wheels, found.requirements().splitlines()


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
