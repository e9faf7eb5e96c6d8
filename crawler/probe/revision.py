"""Asking again for guesses that were refused, ever more rarely."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Mapping

from crawler.catalog.probes import nightlies_of, store_found
from crawler.catalog.refusals import (
    forget_search,
    hasten_refusal_rechecks,
    note_asked_again,
    packages_with_refusals,
    refused_guesses,
    resting_days,
)
from crawler.crawl.session import Run
from crawler.model.names import WheelPath
from crawler.model.selection import Selection
from crawler.model.variants import variant_of
from crawler.model.wheel import Content
from crawler.probe.prober import Answers, Prober

_BATCH = 256


async def recheck_refusals(run: Run, prober: Prober, selection: Selection, share: int) -> set[str]:
    """Returns the packages for which a refusal proved false, and whose days are in doubt again."""
    revised: set[str] = set()
    for package in packages_with_refusals(run.reader):
        if package not in (selection.packages or (package,)):
            continue
        due = _due_guesses(run, selection, package)
        while due and not prober.stopped and (share > 0 or revised):
            days = _newest_days(due)
            guesses = [guess for day in days for guess in due.pop(day)]
            share -= len(guesses)
            if await _ask(run, prober, guesses, days) and package not in revised:
                revised.add(package)
                async with run.writer.transaction():
                    await hasten_refusal_rechecks(run.writer, run.started_at)
                due = _due_guesses(run, selection, package)
    return revised


def _due_guesses(run: Run, selection: Selection, package: str) -> dict[dt.date, list[WheelPath]]:
    resting, due = resting_days(run.reader, package), defaultdict(list)
    for guess in refused_guesses(run.reader, package):
        if (day := guess.date) and day not in resting:
            due[day].append(guess)
    known = {wheel for wheel, _ in nightlies_of(run.reader, package)} if due else set()
    return {
        day: [
            g for g in guesses if g not in known and selection.accepts_variant(variant_of(g.folder))
        ]
        for day, guesses in due.items()
    }


def _newest_days(due: Mapping[dt.date, list[WheelPath]]) -> list[dt.date]:
    days, size = [], 0
    for day in sorted(due, reverse=True):
        if size < _BATCH:
            days.append(day)
            size += len(due[day])
    return days


async def _ask(run: Run, prober: Prober, guesses: list[WheelPath], days: list[dt.date]) -> bool:
    writer, found = run.writer, dict[WheelPath, Content]()

    async def keep(answers: Answers) -> None:
        hits = {wheel: content for wheel, content in answers.items() if content is not None}
        async with writer.transaction():
            await store_found(writer, hits)
            for package, day in {(wheel.package, wheel.date) for wheel in hits}:
                await forget_search(writer, Selection(day, day, (package,)))
        found.update(hits)

    answers = await prober.ask(guesses, keep)
    if await prober.confirm() and len(answers) == len(guesses) and guesses:
        async with writer.transaction():
            await note_asked_again(writer, guesses[0].package, days)
    run.report.found += len(found)
    return bool(found)
