"""Look up the wheels that match a selection, and tell what it proves if there are none."""

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import NamedTuple

from crawler.catalog.reader import Reader
from crawler.lookup.answer import LookupContext, need_fresh_pages, open_catalog
from crawler.model.absence import Absence
from crawler.model.days import ONE_DAY, utc_today
from crawler.model.errors import CrawlerError
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.wheel import Wheel


class LookupResult(NamedTuple):
    """The matching wheels, and what the catalog can tell about those that it lacks."""

    wheels: Iterator[Wheel]
    absence: Absence | None = None  # What it proves that there are none.
    nearest: tuple[dt.date, ...] = ()  # With none, the closest days that have some.
    doubt: Absence | None = None  # With some, why there may be more.
    latest: dt.date | None = None
    missing: tuple[Absence, ...] = ()  # Pins with no wheel, where others have some.


class Matches(NamedTuple):
    """The matching wheels of any channel, with what to tell the user."""

    wheels: Iterator[Wheel]
    error: CrawlerError | None = None  # Set if there are none.
    caveats: tuple[str, ...] = ()


@contextmanager
def look_up(
    settings: Settings, selection: Selection, *, latest: bool = False
) -> Iterator[LookupResult]:
    """Find the matching wheels, or with `latest`, those of the newest day that has any.

    The wheels are read as they are used, so a whole catalog needs little memory.
    """
    question = partial(_look_up, selection=selection, latest=latest)
    with open_catalog(settings, selection, question, needs_crawl=True) as context:
        yield question(context)


def _look_up(context: LookupContext, selection: Selection, latest: bool) -> LookupResult:
    reader, evidence, gaps = context
    if not selection.first:
        need_fresh_pages(context, selection.of(*selection.packages or ("torch",)))
    newest = reader.newest_day(selection) if latest else None
    if latest:
        selection = selection.on(newest) if newest else up_to_today(selection)
    found: list[Iterator[Wheel]] = []
    missing, doubt = [], None
    for part in _parts(selection):
        wheels = reader.wheels(part)
        if first := next(wheels, None):
            found.append(chain([first], wheels))
            if part.first and evidence.has_crawled and not _names_one_file(part):
                doubt = doubt or evidence.doubt(part._replace(constraints=()))
        else:
            missing.append(evidence.absence(part))
    for absence in filter(None, (*missing, doubt)):
        gaps.need_days(absence)
    if found:
        return LookupResult(chain(*found), doubt=doubt, latest=newest, missing=tuple(missing))
    absence = min(missing, key=lambda one: one.is_certain)
    return LookupResult(
        iter(()), absence, _nearest_days(reader, absence.selection._replace(constraints=()))
    )


def _parts(selection: Selection) -> list[Selection]:
    """Split a selection so that each exact pin is looked up on its own day."""
    exact = [constraint for constraint in selection.constraints if constraint.version]
    parts = [
        selection.of(constraint.name).on(constraint.day)._replace(constraints=(constraint,))
        for constraint in exact
    ]
    others = [name for name in selection.packages if all(name != pin.name for pin in exact)]
    return [*parts, selection.of(*others)] if others or not exact else parts


def _names_one_file(selection: Selection) -> bool:
    """Tell whether at most one wheel can match.

    Then whatever was found is the whole answer. `linux` alone names several processors.
    """
    return bool(selection.pin and selection.is_one_target and selection.platforms[0].processor)


def is_covered(settings: Settings, selection: Selection) -> bool:
    """Tell whether a listing or a probe has looked for the selected wheels."""
    with open_catalog(settings, selection) as context:
        return not context.evidence.doubt(selection)


def up_to_today(selection: Selection) -> Selection:
    """End the selection today, if it has no last day."""
    return selection._replace(last=selection.last or utc_today())


def _nearest_days(reader: Reader, selection: Selection) -> tuple[dt.date, ...]:
    first, last = selection.first, selection.last
    before = first and reader.newest_day(selection.between(None, first - ONE_DAY))
    after = last and reader.oldest_day(selection.between(last + ONE_DAY, None))
    return tuple(filter(None, (before, after)))
