"""Choosing one day's wheels so that every pin among them holds."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from crawler.catalog.reader import Record
from crawler.formats.names import build_date, is_triton
from crawler.formats.pins import Pin
from crawler.model import ONE_DAY, TORCH_FAMILY
from crawler.resolve.doubts import Doubts
from crawler.resolve.sets import NoSet
from crawler.resolve.shelf import Shelf

# A companion pins the newest torch at its build, so it lags only across an outage of torch.
_LAGS = (*range(1, 15), -1)


class Pick(NamedTuple):
    record: Record
    reason: str


Picks = dict[str, Pick]
_Demand = tuple[str, Pin]  # A chosen package, and its pin on another.


class Solver:
    def __init__(self, shelf: Shelf, packages: Sequence[str], doubts: Doubts) -> None:
        self._shelf = shelf
        self._packages = packages
        self._doubts = doubts

    def solve(self, day: dt.date) -> Picks | NoSet:
        return self._extend(day, {}, frozenset())

    def _extend(self, day: dt.date, picks: Picks, left_out: frozenset[str]) -> Picks | NoSet:
        """Depth first, so that a day with two base versions falls back on the other."""
        name = next((n for n in self._needs(picks) if n not in picks and n not in left_out), None)
        if name is None:
            return picks
        demands = [
            (by, pin) for by in picks for pin in self._pins(picks[by].record) if pin.name == name
        ]
        failure = None
        for pick in self._candidates(name, day, picks, demands):
            outcome = self._extend(day, {**picks, name: pick}, left_out)
            if not isinstance(outcome, NoSet):
                return outcome
            failure = failure or outcome
        if name not in self._packages and not any(_lives_only_here(pin) for _, pin in demands):
            return self._extend(day, picks, left_out | {name})  # The installer can find it.
        return failure or self._why_not(name, day, picks, demands)

    def _needs(self, picks: Picks) -> Iterator[str]:
        """What is pinned comes before the next companion, which has to agree with it."""
        pins = [pin for pick in picks.values() for pin in self._pins(pick.record)]
        yield from (pin.name for pin in pins if pin.exact and _is_followed(pin))
        yield from self._packages
        yield from (pin.name for pin in pins if _is_followed(pin))

    def _pins(self, record: Record) -> tuple[Pin, ...]:
        pins = self._shelf.pins(record)
        return pins.applicable if pins else ()

    def _candidates(
        self, name: str, day: dt.date, picks: Picks, demands: list[_Demand]
    ) -> Iterator[Pick]:
        def fits(record: Record) -> bool:
            return record.wheel.state != "gone" and not self._objection(record, picks, demands)

        if exact := [(by, pin) for by, pin in demands if pin.exact]:
            reason = f"{exact[0][0]} pins {exact[0][1]}"
            yield from (Pick(r, reason) for r in self._pinned(exact[0][1]) if fits(r))
            return
        same_day = list(filter(fits, self._shelf.on(name, day)))
        if not picks:
            yield from (Pick(record, f"built on {day}") for record in same_day)
            return
        for record in same_day:
            if tie := self._tie(record, picks):
                yield Pick(record, f"built that day, and pins {tie}")
            elif record.metadata_id:
                yield Pick(record, "built that day, and pins no exact version of the others")
        for record in filter(fits, self._other_days(name, day)):
            if tie := self._tie(record, picks):
                yield Pick(record, f"built on {record.wheel.date}, and pins {tie}")
        reason = "built that day; its metadata has not been read"
        yield from (Pick(record, reason) for record in same_day if not record.metadata_id)

    def _pinned(self, pin: Pin) -> list[Record]:
        day = build_date(pin.name, pin.exact or "")
        records = self._shelf.by_day(pin.name).get(day, [])
        # `==3.5.0` accepts every `3.5.0+git...` too, but does not say which commit was meant.
        if same := [record for record in records if record.wheel.version == pin.exact]:
            return same
        is_unambiguous = day or _lives_only_here(pin)
        return [
            record for record in records if is_unambiguous and pin.accepts(record.wheel.version)
        ]

    def _other_days(self, name: str, day: dt.date) -> Iterator[Record]:
        return (record for lag in _LAGS for record in self._shelf.on(name, day + lag * ONE_DAY))

    def _tie(self, record: Record, picks: Picks) -> Pin | None:
        """Its exact pin on a chosen nightly: the only proof that two builds belong together."""
        pins = (pin for pin in self._pins(record) if pin.exact and pin.name in picks)
        return next((pin for pin in pins if picks[pin.name].record.wheel.date), None)

    def _objection(self, record: Record, picks: Picks, demands: list[_Demand]) -> str | None:
        wheel = record.wheel
        for by, pin in demands:
            if not pin.accepts(wheel.version):
                return f"{by} pins {pin}, but that day's {wheel.package} is {wheel.version}"
        for pin in self._pins(record):
            if pin.name in picks and not pin.accepts(
                version := picks[pin.name].record.wheel.version
            ):
                return f"{wheel.package} {wheel.version} pins {pin}, not {version}"
        if wanted := self._shelf.unmet_python(record):
            return f"{wheel.package} {wheel.version} needs Python {wanted}"
        return None

    def _why_not(self, name: str, day: dt.date, picks: Picks, demands: list[_Demand]) -> NoSet:
        exact = next(((by, pin) for by, pin in demands if pin.exact), None)
        records = self._pinned(exact[1]) if exact else self._shelf.on(name, day)
        if usable := [record for record in records if record.wheel.state != "gone"]:
            reason = self._objection(usable[0], picks, demands) or f"no {name} fits"
            verdict = NoSet(day, "conflict", name, reason)
        elif records:
            reason = f"{name} {records[0].wheel.version} is gone from the index"
            verdict = NoSet(day, "gone", name, reason)
        else:
            verdict = self._doubts.missing(name, day, exact, "partial" if picks else "none")
        if exact or not picks or not verdict.is_certain:
            return verdict
        by_date_alone = not usable and not any(pick.record.metadata_id for pick in picks.values())
        return self._doubts.of_later_days(verdict, by_date_alone=by_date_alone)


def _lives_only_here(pin: Pin) -> bool:
    """Public registries take no local versions, and have no nightlies or PyTorch's own tritons."""
    if not pin.exact:
        return False
    is_own_triton = is_triton(pin.name) and pin.name != "triton"
    return "+" in pin.exact or is_own_triton or build_date(pin.name, pin.exact) is not None


@lru_cache(maxsize=4096)
def _is_followed(pin: Pin) -> bool:
    return (
        _lives_only_here(pin) or pin.name in TORCH_FAMILY or bool(pin.exact and is_triton(pin.name))
    )
