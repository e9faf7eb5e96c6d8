"""Spending a probe budget: first on known wheels in doubt, then on finding unknown ones."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Sequence

from crawler.catalog import probes
from crawler.catalog.coverage import probe_scopes
from crawler.catalog.listings import variant_folders
from crawler.catalog.probes import Suspect
from crawler.crawl.planner.history import History
from crawler.crawl.planner.planner import Planner
from crawler.crawl.prober import Answers, Prober
from crawler.crawl.run import Run
from crawler.crawl.workers import together
from crawler.formats.days import describe_spans, spans_of
from crawler.formats.names import WheelPath
from crawler.formats.selectors import Selection
from crawler.model import utc_today

UNSETTLED_DAYS = 3  # Today and the two days before, when uploads may still come.
_SETTLE_BATCH = 1024


def last_settled_day() -> dt.date:
    return utc_today() - dt.timedelta(UNSETTLED_DAYS)


async def settle(run: Run, prober: Prober, suspects: Sequence[Suspect]) -> None:
    """Probe known wheels. One that this catalog has seen is called gone only if refused twice,
    with a good control check between, so that a short block cannot erase it.
    """
    was_seen = {suspect.wheel for suspect in suspects if suspect.was_seen}
    refused_once: list[WheelPath] = []

    async def keep(answers: Answers) -> None:
        async with run.writer.transaction():
            await probes.store_answers(run.writer, answers)
        run.report.confirmed += sum(answers.values())
        run.report.gone += len(answers) - sum(answers.values())

    async def keep_unless_in_doubt(answers: Answers) -> None:
        doubted = {wheel for wheel, exists in answers.items() if not exists and wheel in was_seen}
        refused_once.extend(doubted)
        await keep({wheel: exists for wheel, exists in answers.items() if wheel not in doubted})

    start = 0
    while start < len(suspects) and not prober.stopped:
        size = max(1, min(_SETTLE_BATCH, prober.left * 2 // 5))  # Leaves room to ask twice.
        await prober.ask([s.wheel for s in suspects[start : start + size]], keep_unless_in_doubt)
        await prober.confirm()
        await prober.ask(sorted(refused_once), keep)
        await prober.confirm()
        refused_once.clear()
        start += size


async def discover(run: Run, prober: Prober, selection: Selection, *, warn: bool) -> None:
    """Search the selected days. With no first day, go back until history runs out."""
    if prober.stopped:
        return
    searches = []
    for package in selection.packages:
        own = selection._replace(packages=(package,))
        history = _load_history(run, own)
        if history.known.days:
            planner = Planner(history, variant_folders(run.reader), _days_to_skip(run, own))
            searches.append((planner, own))
        elif warn:
            run.report.warnings.append(f"No nightly of {package} is known to start a search from.")
    await together(*(_search(run, prober, *search, warn) for search in searches))


def _load_history(run: Run, selection: Selection) -> History:
    history = History(selection._replace(last=min(selection.last or utc_today(), utc_today())))
    for wheel, state in probes.nightlies_of(run.reader, selection.packages[0]):
        history.add_wheel(wheel, exists=state in ("listed", "unlisted"))
    for guess in probes.refused_guesses(run.reader, selection.packages[0]):
        history.add_asked(guess)
    return history


def _days_to_skip(run: Run, selection: Selection) -> Callable[[dt.date], bool]:
    """Days that were named are all searched. Otherwise listings speak for their days."""
    if selection.first:
        return lambda day: False
    coverage, settled = run.reader.coverage(selection), last_settled_day()
    return lambda day: day > settled or coverage.was_listed(day)


async def _search(
    run: Run, prober: Prober, planner: Planner, selection: Selection, warn: bool
) -> None:
    writer, settled = run.writer, last_settled_day()

    async def keep(batch: Answers) -> None:
        found = {wheel: True for wheel, exists in batch.items() if exists}
        refused = [
            w for w, exists in batch.items() if not exists and (w.date or settled) <= settled
        ]
        async with writer.transaction():
            await probes.store_answers(writer, found)
            await probes.store_refusals(writer, refused)
        run.report.found += len(found)

    while True:
        guesses = planner.next_guesses()
        searched = spans_of(day for day in planner.take_searched() if day <= settled)
        if searched and await prober.confirm():
            async with writer.transaction():
                for scope in probe_scopes(selection):
                    await writer.cover(scope, searched)
        if not guesses or prober.stopped:
            break
        answers = await prober.ask(guesses, keep)
        planner.learn({guess: answers.get(guess) for guess in guesses})
    if warn and not guesses and (sampled := spans_of(planner.only_sampled)):
        run.report.warnings.append(
            f"No {selection.packages[0]} was found near {describe_spans(sampled)}, so those days"
            " were only sampled, and stay uncovered. `probe --date` settles any one of them."
        )
