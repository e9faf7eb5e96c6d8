"""Finding unknown wheels: a planner for each package, and its answers stored."""

from __future__ import annotations

import asyncio
import datetime as dt
from collections import defaultdict
from collections.abc import Callable

from crawler.catalog import probes
from crawler.catalog.coverage import Scope, probe_scopes
from crawler.catalog.evidence import Evidence
from crawler.catalog.pages import variant_folders
from crawler.context import Run
from crawler.model.days import Span, describe_spans, spans_of, utc_today
from crawler.model.selection import Selection
from crawler.model.tags import machine_of_tag, python_of_tags
from crawler.probe.planner.history import REACH, History
from crawler.probe.planner.planner import Planner
from crawler.probe.prober import Answers, Prober
from crawler.workers import together

_UNSETTLED_DAYS = 3  # Today and the two days before, when uploads may still come.


async def discover(run: Run, prober: Prober, selection: Selection, *, named: bool) -> None:
    """Search the selected days. With no first day, go back until history runs out.

    `named` means that someone asked for just this, and should hear what could not be searched.
    """
    if prober.stopped:
        return
    histories = {name: _load(run, selection, name) for name in dict.fromkeys(selection.packages)}
    unknown = [name for name, history in histories.items() if not history.known.days]
    if named:
        problems = run.report.failures if len(unknown) == len(histories) else run.report.warnings
        problems += [
            f"No nightly of {name} is known to start a search from; `import` one's URL first."
            for name in unknown
        ]
    guide = histories.get("torch") or (_load(run, selection, "torch") if selection.last else None)
    variants, today = variant_folders(run.reader), utc_today()
    planners = {
        name: Planner(
            history,
            variants,
            today,
            _skipped(run, history.selection),
            guide.known if guide else None,
        )
        for name, history in histories.items()
        if name not in unknown
    }
    guided = asyncio.Event()

    async def search(name: str) -> None:
        # A companion's far search is much likelier to succeed once torch's has.
        start = (selection.last or today).toordinal()
        is_far = selection.last and histories[name].known.distance_to(start) > REACH
        if name != "torch" and "torch" in planners and is_far:
            await guided.wait()
        on_progress = guided.set if name == "torch" else lambda: None
        await _search(run, prober, planners[name], histories[name].selection, on_progress)
        on_progress()
        if named and not prober.stopped and (sampled := spans_of(planners[name].only_sampled)):
            run.report.warnings.append(
                f"No {name} was found near {describe_spans(sampled)}, so those days were only"
                " sampled, and stay uncovered. `probe --date` settles any one of them."
            )

    await together(*map(search, planners))


async def find_extent(run: Run, prober: Prober, selection: Selection) -> None:
    """Follow one lasting series of each package back through time.

    A retired variant or Python has no wheel near today to go back from. This shows which days
    have builds at all, and their base versions, for about one request a day.
    """
    for package in selection.packages:
        anything = Selection(
            last=selection.last, packages=(package,), states=("listed", "unlisted")
        )
        newest = run.reader.newest_day(anything) or run.reader.newest_day(anything.on(None))
        wheels = run.reader.wheels(anything.on(newest)) if newest else []
        series = [
            (w.variant != "cpu", not w.platform.endswith("x86_64"), python, w.variant, w.platform)
            for w in wheels
            if w.date and w.variant and (python := python_of_tags(w.python, w.abi))
        ]
        if series:
            *_, python, variant, platform = min(series)
            pilot = Selection(
                None, selection.last, (package,), (variant,), (python,), (machine_of_tag(platform),)
            )
            await discover(run, prober, pilot, named=False)
            await prober.confirm()


def _last_settled_day() -> dt.date:
    return utc_today() - dt.timedelta(_UNSETTLED_DAYS)


def _load(run: Run, selection: Selection, package: str) -> History:
    history = History(selection._replace(packages=(package,)))
    for wheel, state in probes.nightlies_of(run.reader, package):
        history.add_wheel(wheel, exists=state in ("listed", "unlisted"))
    for guess in probes.refused_guesses(run.reader, package):
        history.add_asked(guess)
    return history


def _skipped(run: Run, selection: Selection) -> Callable[[dt.date], bool]:
    """Days that were named are all searched. Otherwise listings speak for their days."""
    if selection.first:
        return lambda day: False
    coverage, settled = Evidence(run.reader).coverage(selection), _last_settled_day()
    return lambda day: day > settled or coverage.was_listed(day)


async def _search(
    run: Run,
    prober: Prober,
    planner: Planner,
    selection: Selection,
    on_progress: Callable[[], None],
) -> None:
    writer, settled = run.writer, _last_settled_day()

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
        if (searched := planner.take_searched()) and await prober.confirm():
            on_progress()
            spans: dict[Scope, list[Span]] = defaultdict(list)
            for days, variants in searched:
                for scope in probe_scopes(selection, variants):
                    spans[scope] += spans_of(day for day in days if day <= settled)
            async with writer.transaction():
                for scope, of_scope in spans.items():
                    await writer.cover(scope, of_scope)
        if not guesses or prober.stopped:
            return
        answers = await prober.ask(guesses, keep)
        planner.learn({guess: answers.get(guess) for guess in guesses})
