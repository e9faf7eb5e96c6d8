"""Short stints: a variant, a tag and a Python that overlapped for less than a week.

Weekly scouting can step over one. But an overlap includes the first or last day of one of its
parts, so those days are where to try every combination.
"""

from __future__ import annotations

from itertools import product

from crawler.model.target import LINUX
from crawler.model.variants import family_of
from crawler.probe.planner.filling import in_turn
from crawler.probe.planner.history import Guess, History, Line, PythonTags, Series, nearest
from crawler.probe.planner.spellings import machine_of, variant_of_line

_ABSENCE = 3  # Days with builds. Anything shorter is a failed build, not an end.
_ALSO_ON_WEEKDAYS = (2, 5)  # For a line that comes back briefly, with nothing else changing.


def cross(history: History, day: int) -> list[Guess]:
    live = history.live
    built, current = live.lines(day), live.interpreters_over([day])
    near = nearest(live.days, day, _ABSENCE)
    edge_lines, edge_pythons = set[Line](), set[PythonTags]()
    for side in filter(None, ([d for d in near if d < day], [d for d in near if d > day])):
        edge_lines |= built.keys() - live.lines_over(side)
        edge_pythons |= current - live.interpreters_over(side)
    pairs = (*product(edge_lines, current), *product(built, edge_pythons))
    series = [(line, tags) for line, tags in pairs if tags.abi != "none" or "mac" in line.platform]
    if edge_lines or day % 7 in _ALSO_ON_WEEKDAYS:
        series += _on_siblings_platforms(built, day)
    guesses = (Guess(day, base, *one) for base in live.bases_over([day]) for one in sorted(series))
    return list(filter(history.is_open, guesses))


def _on_siblings_platforms(built: dict[Line, frozenset[PythonTags]], day: int) -> list[Series]:
    """Each variant, on the machines that only others have today."""
    has = {(line.folder, machine_of(line)) for line in built}
    named = sorted(line for line in built if line.local)
    found = {
        Line(own.folder, own.local, other.platform): built[other]
        for own, other in product(named, repeat=2)
        if (own.folder, machine_of(other)) not in has
        and (
            machine_of(other) == LINUX
            or family_of(variant_of_line(own)) == family_of(variant_of_line(other))
        )
    }
    return [(line, in_turn(set(tags), day)[0]) for line, tags in found.items()]
