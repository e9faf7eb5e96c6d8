"""Looking wheels up."""

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

from crawler.catalog.reader import Reader
from crawler.model.absence import Absence
from crawler.model.days import ONE_DAY, utc_today
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.wheel import Wheel
from crawler.operations.answering import inquire


class Lookup(NamedTuple):
    wheels: Iterator[Wheel]
    absence: Absence | None = None  # What it proves that there are none.
    nearest: tuple[dt.date, ...] = ()  # With none, the closest days that have some.
    doubt: Absence | None = None  # With some, why there may be more.
    latest: dt.date | None = None


@contextmanager
def look_up(settings: Settings, selection: Selection, *, latest: bool = False) -> Iterator[Lookup]:
    """The wheels are read as they are used, so a whole catalog needs little memory."""
    with inquire(settings, selection, needs_crawl=True) as (reader, evidence, _):
        newest = reader.newest_day(selection) if latest else None
        if latest:
            selection = selection.on(newest) if newest else up_to_today(selection)
        wheels = reader.wheels(selection)
        if first := next(wheels, None):
            doubt = evidence.doubt(selection) if selection.first and evidence.has_crawled else None
            yield Lookup(chain([first], wheels), doubt=doubt, latest=newest)
        else:
            yield Lookup(wheels, evidence.absence(selection), _nearest_days(reader, selection))


def is_covered(settings: Settings, selection: Selection) -> bool:
    with inquire(settings, selection) as inquiry:
        return not inquiry.evidence.doubt(selection)


def up_to_today(selection: Selection) -> Selection:
    """The days on which the latest could lie."""
    return selection._replace(last=selection.last or utc_today())


def _nearest_days(reader: Reader, selection: Selection) -> tuple[dt.date, ...]:
    first, last = selection.first, selection.last
    before = first and reader.newest_day(selection.between(None, first - ONE_DAY))
    after = last and reader.oldest_day(selection.between(last + ONE_DAY, None))
    return tuple(filter(None, (before, after)))
