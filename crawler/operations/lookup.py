"""Looking wheels up."""

import datetime as dt
from typing import NamedTuple

from crawler.catalog.reader import Reader
from crawler.model.absence import Absence
from crawler.model.days import ONE_DAY, utc_today
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.wheel import Wheel
from crawler.operations.answering import inquire


class Lookup(NamedTuple):
    wheels: list[Wheel]
    absence: Absence | None  # With no wheels, what that proves. With some, why there may be more.
    nearest: tuple[dt.date, ...] = ()  # With no wheels, the closest days that have some.


def look_up(settings: Settings, selection: Selection, *, latest: bool = False) -> Lookup:
    with inquire(settings, selection, needs_crawl=True) as (reader, evidence, _):
        if latest:
            newest = reader.newest_day(selection)
            selection = selection.on(newest) if newest else up_to_today(selection)
        if wheels := reader.wheels(selection):
            may_lack = selection.first and evidence.has_crawled
            return Lookup(wheels, evidence.doubt(selection) if may_lack else None)
        return Lookup([], evidence.absence(selection), _nearest_days(reader, selection))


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
