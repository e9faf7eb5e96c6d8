"""The names that one exact version may have. The pin gives the day and the base version."""

from __future__ import annotations

from collections.abc import Iterable

from crawler.model.names import WheelPath, base_version, local_version
from crawler.probe.planner.far import FarSearch
from crawler.probe.planner.habits import Habits
from crawler.probe.planner.history import Guess, History, Sightings
from crawler.probe.planner.spellings import Spellings


def names_of_pin(history: History, variants: Iterable[str], guide: Sightings) -> list[WheelPath]:
    """Likeliest first. The history's selection is the pin's."""
    pin = history.selection.pin
    assert pin
    assert pin.day
    assert pin.version
    day, base, local = pin.day.toordinal(), base_version(pin.version), local_version(pin.version)

    spellings = Spellings(history, variants)
    leads = FarSearch(history, spellings, Habits(history, spellings, guide), guide).leads(day)
    lines = ((line._replace(local=local or line.local), tags) for line, tags in leads)
    return list(dict.fromkeys(history.path_of(Guess(day, base, *series)) for series in lines))
