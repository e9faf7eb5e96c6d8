"""Looking for series that no neighbouring day shows, and for a foothold on a far day."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import product

from crawler.crawl.planner.bases import bases_between, earlier_bases, later_bases
from crawler.crawl.planner.filling import leads, likely_bases
from crawler.crawl.planner.history import Guess, History, Interpreter, Line, nearest
from crawler.crawl.planner.spellings import (
    LINUX,
    WINDOWS,
    Spellings,
    family_of,
    interpreters_of,
    machine_of,
    variant_of_line,
)
from crawler.formats.names import plain_variant
from crawler.formats.tags import Platform, Python, python_of_tags

FAR_GUESSES = 300  # For one day, package and selected variant.
_FAR_LEADS = 16
_FAR_BASE_STEPS = 30
_Series = tuple[Line, Interpreter]


class Scout:
    def __init__(self, history: History, variants: Iterable[str]) -> None:
        self._history = history
        self._selection = history.selection
        self._spellings = Spellings(history.known.days_of_line, variants)

    def scout(self, day: int) -> list[Guess]:
        """Other variants, machines, tags and Pythons, under the day's likely base version."""
        history = self._history
        bases = history.live.bases_over([day]) or likely_bases(history, day)
        sources = (self._other_lines, self._side_folders, self._hinted, self._other_pythons)
        series = dict.fromkeys(one for source in sources for one in source(day))
        guesses = [Guess(day, base, *one) for base in bases for one in series]
        return list(filter(history.is_open, (*guesses, *self._overlaps(day))))

    def far_guesses(self, day: int) -> list[Guess]:
        """Base versions against spellings, likeliest pairs first, whether asked yet or not."""
        known = self._history.known
        near = nearest(known.days, day, 1, math.inf)
        before, after = ([d for d in near if side * (d - day) > 0] for side in (-1, 1))
        others = bases_between(known.bases_over(before), known.bases_over(after), _FAR_BASE_STEPS)
        bases = dict.fromkeys((*known.bases_over([day, *near]), *others))
        pairs = product(enumerate(bases, 2), enumerate(self.far_leads(day), 1))
        ranked = sorted(pairs, key=lambda pair: pair[0][0] * pair[1][0])
        most = FAR_GUESSES * max(1, len(self._selection.variants))
        return [Guess(day, base, *series) for (_, base), (_, series) in ranked[:most]]

    def far_leads(self, day: int) -> list[_Series]:
        """The series likeliest to exist on a day with nothing near it."""
        history, spellings = self._history, self._spellings
        near = self._near_known(day)
        seen = history.known.lines_over(near)
        variants = list(self._selection.folders) or self._lasting_variants(seen)
        pythons = self._lead_pythons(day, oldest=True)
        if not self._selection.pythons and pythons:
            pythons += [pythons[0]._replace(minor=max(0, pythons[0].minor - n)) for n in (1, 2)]
        ranked: list[tuple[int, _Series]] = [
            (1 + place, (line, max(history.known.interpreters_over(near, line))))
            for place, line in enumerate(seen[:2])
        ]
        for v, variant in enumerate(variants):
            machines = filter(self._is_selected, spellings.machines(variant))
            for (m, machine), (p, python) in product(enumerate(machines), enumerate(pythons)):
                lines = spellings.lines(variant, machine, rare=True)
                series = self._selected(_series(lines, [python]))
                ranked += [(2 * (v + m + p) + s, one) for s, one in enumerate(series)]
        ordered = self._selected(one for _, one in sorted(ranked))
        return ordered[: _FAR_LEADS * max(1, len(self._selection.variants))]

    def _lasting_variants(self, seen: list[Line]) -> list[str]:
        """cpu outlives every other variant; after it come the nearby ones and their elders."""
        own = list(dict.fromkeys(map(variant_of_line, seen)))
        families = set(map(family_of, own))
        elders = [v for v in self._spellings.neighbours(own, 3, 0) if family_of(v) in families]
        cpu = [variant for variant in self._spellings.variants if variant == "cpu"]
        return list(dict.fromkeys((*cpu, *own[:2], *(v for v in elders if v not in own), *own)))

    def _other_lines(self, day: int) -> Iterator[_Series]:
        live = self._history.live.lines(day)
        built = {(variant_of_line(line), machine_of(line)) for line in live}
        pythons = self._lead_pythons(day)
        for variant in self._variants(day):
            machines = [m for m in self._spellings.machines(variant) if self._is_selected(m)]
            is_built = any(variant == name for name, _ in built)
            if not is_built and not self._selection.variants:
                machines = self._entry_machines(day, machines)
            for machine in machines:
                rare = (variant, machine) not in built and (is_built or len(live) < 4)
                lines = self._spellings.lines(variant, machine, rare=rare)
                yield from _series((line for line in lines if line not in live), pythons)

    def _side_folders(self, day: int) -> Iterator[_Series]:
        """They hold few Pythons, so next week's lead is tried too."""
        pythons = self._lead_pythons(day) + self._lead_pythons(day, turn=1)
        for line in self._history.live.lines(day):
            if machine_of(line) == LINUX and not self._selection.variants:
                for folder in self._spellings.side_folders(variant_of_line(line)):
                    spelled = self._spellings.lines(folder, LINUX, rare=False)
                    yield from _series((s for s in spelled if s.platform == line.platform), pythons)

    def _hinted(self, day: int) -> Iterator[_Series]:
        """Lines of wheels that are only on record, gone, or outside the selection."""
        known, live = self._history.known, self._history.live.lines(day)
        hints = [d for d in (day, *nearest(known.days, day, 2, 7)) if known.lines(d)]
        for line in known.lines_over(hints):
            if line not in live:
                yield line, max(known.interpreters_over(hints, line))
                yield from _series([line], self._lead_pythons(day))

    def _other_pythons(self, day: int) -> Iterator[_Series]:
        history = self._history
        live = history.live.lines(day)
        current = _pythons(history.known.interpreters_over([day])) | set(self._selection.pythons)
        had: dict[tuple[str, Platform], set[Python]] = {}
        for line, interpreters in live.items():
            key = variant_of_line(line), machine_of(line)
            had.setdefault(key, set()).update(_pythons(interpreters))
        # A Python that some machine lacks today may be there under another tag.
        for (variant, machine), pythons in had.items():
            own = [
                line
                for line in live
                if (variant_of_line(line), machine_of(line)) == (variant, machine)
            ]
            lines = (*own, *self._spellings.lines(variant, machine, rare=False))
            yield from _series(lines, sorted(current - pythons))
        # So may one that is on a nearby day, or that is just beyond those known.
        nearby = history.known.interpreters_over([day, *self._near_known(day)])
        candidates = _with_neighbours(_pythons(nearby) | current)
        for line, _ in leads(history, day)[:2]:
            yield from _series([line], sorted(candidates))
            yield from ((line, i) for i in sorted(nearby) if not python_of_tags(*i))

    def _overlaps(self, day: int) -> Iterator[Guess]:
        """A second base version, on a day with no neighbour to show it."""
        live = self._history.live
        for base in live.bases_over([day]):
            others = [] if live.lines(day - 1) else earlier_bases(base, 2)[:2]
            others += [] if live.lines(day + 1) else later_bases(base, 2)[:3]
            for series in leads(self._history, day)[:1]:
                yield from (Guess(day, other, *series) for other in others)

    def _variants(self, day: int) -> list[str]:
        known = self._history.known
        seen = [variant_of_line(line) for line in known.lines_over([day, *self._near_known(day)])]
        if self._selection.variants:
            return [*self._selection.folders, *[""] * ("" in seen)]
        today = [variant_of_line(line) for line in self._history.live.lines(day)]
        found = set(map(family_of, today))
        # A family with no member today is searched deeper, from where it was last seen.
        deep = [v for v in self._spellings.neighbours(seen, 5, 1) if family_of(v) not in found]
        close = [v for v in self._spellings.neighbours(today, 2, 1) if family_of(v) in found]
        plain = (v for v in (*today, *seen) if v == (plain_variant(v) or v))
        return list(dict.fromkeys((*plain, *close, *deep)))

    def _entry_machines(self, day: int, machines: list[Platform]) -> list[Platform]:
        """Where to look first for a variant that has not shown up."""
        seen = set(map(machine_of, self._history.known.lines_over([day, *self._near_known(day)])))
        likely = [machine for machine in machines if machine in seen] or machines
        return likely[: 1 + (WINDOWS in likely[1:2])]

    def _lead_pythons(self, day: int, *, oldest: bool = False, turn: int = 0) -> list[Python]:
        """The selected Pythons, or the one that the most lines are likely to have."""
        if self._selection.pythons:
            return list(self._selection.pythons)
        live, known = self._history.live, self._history.known
        found = live.interpreters_over([day] if live.lines(day) else nearest(live.days, day, 1))
        pythons = _pythons(found or known.interpreters_over(self._near_known(day)))
        regular = sorted(p for p in pythons if not p.free_threaded) or sorted(pythons)
        if oldest:
            return regular[1:2] + regular[:1] if len(regular) > 2 else regular
        middle = regular[1:-1] or regular
        return [middle[(day // 7 + turn) % len(middle)]] if middle else []

    def _near_known(self, day: int) -> list[int]:
        return nearest(self._history.known.days, day, 1, math.inf) or [day]

    def _is_selected(self, machine: Platform) -> bool:
        platforms = self._selection.platforms
        return not platforms or any(p.machine.includes(machine) for p in platforms)

    def _selected(self, series: Iterable[_Series]) -> list[_Series]:
        return [one for one in dict.fromkeys(series) if self._history.is_selected(*one)]


def _series(lines: Iterable[Line], pythons: list[Python]) -> Iterator[_Series]:
    return ((line, tags) for line in lines for p in pythons for tags in interpreters_of(p, line))


def _pythons(interpreters: Iterable[Interpreter]) -> set[Python]:
    return {python for tags in interpreters if (python := python_of_tags(*tags))}


def _with_neighbours(pythons: set[Python]) -> set[Python]:
    minors = [python.minor for python in pythons if python.major == 3]
    span = range(max(0, min(minors) - 1), max(minors) + 2) if minors else ()
    return pythons | {Python(3, m, t) for m in span for t in (False, True) if m >= 13 or not t}
