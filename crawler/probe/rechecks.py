"""Probe again: for wheels that may have gone or come back, and for refused guesses."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Mapping, Sequence

from crawler.catalog.probes import (
    DoubtfulWheel,
    gone_wheels_due,
    make_gone_wheels_due,
    nightlies_of,
    store_found,
    store_gone,
    take_back_gone,
)
from crawler.catalog.refusals import (
    days_not_due,
    forget_search,
    make_refusals_due,
    note_asked_again,
    packages_with_refusals,
    refused_guesses,
)
from crawler.crawl.session import Session
from crawler.model.names import WheelPath
from crawler.model.selection import Selection
from crawler.model.variants import variant_of
from crawler.model.wheel import Content
from crawler.probe.prober import Answers, Prober

_BATCH = 1024
_MANY = 32
_GUESSES_AT_A_TIME = 256


async def verify(session: Session, prober: Prober, suspects: Sequence[DoubtfulWheel]) -> int:
    """Probe these known wheels, store their states, and return how many gone ones are back."""
    verification, start = _Verification(session, prober), 0
    while start < len(suspects) and await prober.start():
        size = max(1, min(_BATCH, prober.left * 2 // 5 - 1))  # Leaves room to ask twice.
        await verification.ask(suspects[start : start + size])
        start += size
    return verification.returned


async def recheck_gone(session: Session, prober: Prober, selection: Selection, share: int) -> None:
    """Probe the gone wheels that are due, going past `share` while some come back."""
    while await verify(session, prober, gone_wheels_due(session.reader, selection, share)):
        async with session.writer.transaction():
            await make_gone_wheels_due(session.writer, session.started_at)


class _Verification:
    """Mark a wheel gone only if it is refused twice, with a check for a block after each."""

    def __init__(self, session: Session, prober: Prober) -> None:
        self._session, self._prober = session, prober
        self._suspects: dict[WheelPath, DoubtfulWheel] = {}
        self._refused_once: list[WheelPath] = []
        self._newly_gone: list[WheelPath] = []
        self._unseen_in_a_row = 0
        self.returned = 0
        prober.if_flaky(self._undo)

    async def ask(self, suspects: Sequence[DoubtfulWheel]) -> None:
        self._suspects = {suspect.wheel: suspect for suspect in suspects}
        self._refused_once = []
        await self._prober.ask(list(self._suspects), self._store_first_answers)
        await self._prober.confirm()
        unseen = {suspect.wheel for suspect in suspects if not suspect.was_seen}
        is_purge = unseen.issubset(self._refused_once) and not self._prober.is_blocked
        self._unseen_in_a_row = self._unseen_in_a_row + len(unseen) if is_purge else 0
        # A fault that strikes at random does not take every one of many.
        if self._unseen_in_a_row > _MANY:
            await self._store(dict.fromkeys(unseen))
            self._refused_once = [wheel for wheel in self._refused_once if wheel not in unseen]
        await self._prober.ask_again(self._refused_once, self._store)

    async def _store_first_answers(self, answers: Answers) -> None:
        doubted = {
            w for w, found in answers.items() if found is None and not self._suspects[w].is_gone
        }
        self._refused_once += sorted(doubted)
        await self._store({w: found for w, found in answers.items() if w not in doubted})

    async def _store(self, answers: Answers) -> None:
        found = {wheel: content for wheel, content in answers.items() if content is not None}
        refused = [wheel for wheel in answers if wheel not in found]
        async with self._session.writer.transaction():
            await store_found(self._session.writer, found)
            await store_gone(self._session.writer, refused)
        newly_gone = [wheel for wheel in refused if not self._suspects[wheel].is_gone]
        self._newly_gone += newly_gone
        self._session.report.gone += len(newly_gone)
        self._session.report.confirmed += len(found)
        self.returned += sum(self._suspects[wheel].is_gone for wheel in found)

    async def _undo(self) -> None:
        await take_back_gone(self._session.writer, self._newly_gone)
        self._session.report.gone -= len(self._newly_gone)


async def recheck_refusals(
    session: Session, prober: Prober, selection: Selection, share: int
) -> set[str]:
    """Repeat the refused guesses that are due.

    Return the packages for which a refusal proved false, and whose days are in doubt again.
    """
    revised: set[str] = set()
    for package in packages_with_refusals(session.reader):
        if package not in (selection.packages or (package,)):
            continue
        due = _due_guesses(session, selection, package)
        while due and not prober.stopped and (share > 0 or revised):
            days = _newest_days(due)
            guesses = [guess for day in days for guess in due.pop(day)]
            share -= len(guesses)
            if await _ask(session, prober, guesses, days) and package not in revised:
                revised.add(package)
                async with session.writer.transaction():
                    await make_refusals_due(session.writer, session.started_at)
                due = _due_guesses(session, selection, package)
    return revised


def _due_guesses(
    session: Session, selection: Selection, package: str
) -> dict[dt.date, list[WheelPath]]:
    resting, due = days_not_due(session.reader, package), defaultdict(list)
    for guess in refused_guesses(session.reader, package):
        if (day := guess.date) and day not in resting:
            due[day].append(guess)
    known = {wheel for wheel, _ in nightlies_of(session.reader, package)} if due else set()
    return {
        day: [
            g for g in guesses if g not in known and selection.accepts_variant(variant_of(g.folder))
        ]
        for day, guesses in due.items()
    }


def _newest_days(due: Mapping[dt.date, list[WheelPath]]) -> list[dt.date]:
    days, size = [], 0
    for day in sorted(due, reverse=True):
        if size < _GUESSES_AT_A_TIME:
            days.append(day)
            size += len(due[day])
    return days


async def _ask(
    session: Session, prober: Prober, guesses: list[WheelPath], days: list[dt.date]
) -> bool:
    writer, found = session.writer, dict[WheelPath, Content]()

    async def store(answers: Answers) -> None:
        hits = {wheel: content for wheel, content in answers.items() if content is not None}
        async with writer.transaction():
            await store_found(writer, hits)
            for package, day in {(wheel.package, wheel.date) for wheel in hits}:
                await forget_search(writer, Selection(day, day, (package,)))
        found.update(hits)

    answers = await prober.ask(guesses, store)
    if await prober.confirm() and len(answers) == len(guesses) and guesses:
        async with writer.transaction():
            await note_asked_again(writer, guesses[0].package, days)
    session.report.found += len(found)
    return bool(found)
