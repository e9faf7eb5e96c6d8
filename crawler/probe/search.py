"""Run the probes of a crawl, of `probe`, or of a lookup that goes online.

The search for unlisted wheels runs a planner for each package, and stores the answers.
"""

from __future__ import annotations

import asyncio
import datetime as dt
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from crawler.catalog.coverage import Scope, probe_scopes
from crawler.catalog.evidence import Evidence
from crawler.catalog.pages import known_pages, variant_folders
from crawler.catalog.pins import mark_pins_searched, pending_pins, store_missing
from crawler.catalog.probes import (
    due_wheels,
    mark_due,
    nightlies_of,
    stalest_wheels,
    store_found,
    suspects_at,
)
from crawler.catalog.refusals import (
    forget_premature,
    forget_search,
    refused_guesses,
    store_refusals,
)
from crawler.crawl.session import Session
from crawler.model.days import UPLOADS_LAST, Span, describe_spans, spans_of, utc_today
from crawler.model.names import WheelPath
from crawler.model.selection import Selection
from crawler.model.settings import DEFAULT_BUDGET
from crawler.model.tags import machine_of_tag, python_of_tags
from crawler.model.variants import is_guessable
from crawler.model.wheel import LIVE
from crawler.probe.planner.far_search import names_of_pin
from crawler.probe.planner.history import REACH, History
from crawler.probe.planner.planner import Planner
from crawler.probe.prober import Answers, Prober
from crawler.probe.rechecks import recheck_gone, recheck_refusals, verify
from crawler.workers import together

_SURVEY_FOR_PINS = 12  # So that even a pin that was never built is settled in under 60 requests.
_PURGE_SHARE = 20  # One part in this many goes to wheels that upstream may have purged,
_RECHECK_SHARE = 5  # and one in this many each to gone wheels and to refused guesses.
_BATCH_SIZES = (1, 3, 100)  # Names at a time, since the first that answers makes the rest needless.


async def probe_for_crawl(session: Session, selection: Selection, budget: int) -> int:
    """Recheck what is due, search for unlisted wheels, and return the unspent budget."""
    prober, share = await _prober(session, budget), max(1, budget // _RECHECK_SHARE)
    stalest = stalest_wheels(session.reader, selection, max(1, budget // _PURGE_SHARE))
    await verify(session, prober, stalest + due_wheels(session.reader, selection, budget))
    await recheck_gone(session, prober, selection, share)
    revised = await recheck_refusals(session, prober, selection, share)
    revised |= await search_pending_pins(session, prober, selection)
    packages = dict.fromkeys((*selection.or_core_packages().packages, *sorted(revised)))
    await discover(session, prober, selection.of(*packages), named=False)
    return await prober.finish()


async def search(
    session: Session, selection: Selection, budget: int, *, recheck: bool = False
) -> None:
    """Recheck a selection's known wheels, and search it for unlisted ones."""
    prober = await _prober(session, budget)
    if recheck and await prober.start():  # Nothing is forgotten while a block is on.
        await mark_due(session.writer, selection)
        if not selection.states:
            async with session.writer.transaction():
                await forget_search(session.writer, selection)
    await verify(session, prober, due_wheels(session.reader, selection, budget + 1))
    if not selection.states:
        if not selection.first and selection.is_narrow:
            await find_extent(session, prober, selection)
        await discover(session, prober, selection, named=True)
    await prober.finish()


async def check_wheels(session: Session, wheels: Iterable[WheelPath]) -> None:
    prober = Prober(session, DEFAULT_BUDGET)
    await verify(session, prober, suspects_at(session.reader, wheels))
    await prober.finish()


async def check_pins(session: Session, pins: Sequence[Selection]) -> None:
    prober = Prober(session, DEFAULT_BUDGET, _SURVEY_FOR_PINS)
    await ask_for_pins(session, prober, pins)
    await prober.finish()


async def try_names(session: Session, names: Sequence[WheelPath]) -> None:
    """Probe these names, and store those that exist. Refusals are dropped."""
    prober = Prober(session, DEFAULT_BUDGET)
    await prober.ask(names, partial(store_answers, session))
    prober.drop_refusals()
    await prober.finish()


async def _prober(session: Session, budget: int) -> Prober:
    settled = Evidence(session.reader).settled_day
    async with session.writer.transaction():
        await forget_premature(session.writer, settled)
    return Prober(session, budget)


async def discover(session: Session, prober: Prober, selection: Selection, *, named: bool) -> None:
    """Search the selected days. With no first day, go back until history runs out.

    `named` means that someone asked for just this, and should hear what could not be searched.
    """
    if prober.stopped:
        return
    evidence = Evidence(session.reader)
    settled = evidence.settled_day
    histories = {
        name: load_history(session, selection, name, settled) for name in selection.packages
    }
    unknown = [name for name, history in histories.items() if not history.known.days]
    if named:
        problems = (
            session.report.failures if len(unknown) == len(histories) else session.report.warnings
        )
        problems += [
            f"No nightly of {name} is known to start a search from; `import` one's URL first."
            for name in unknown
        ]
    torch_history = histories.get("torch") or load_history(session, selection, "torch", settled)
    variants, today = variant_folders(session.reader), utc_today()
    planners = {
        name: Planner(
            history,
            variants,
            today,
            _skipped(evidence, history.selection),
            torch_history.known,
        )
        for name, history in histories.items()
        if name not in unknown
    }
    torch_progressed = asyncio.Event()

    async def search_package(name: str) -> None:
        # A companion's far search is much likelier to succeed once torch's has.
        start = (selection.last or today).toordinal()
        is_far = selection.last and histories[name].known.distance_to(start) > REACH
        if name != "torch" and "torch" in planners and is_far:
            await torch_progressed.wait()
        on_progress = torch_progressed.set if name == "torch" else lambda: None
        await _search(session, prober, planners[name], settled, on_progress)
        on_progress()
        if named and not prober.stopped and (sampled := spans_of(planners[name].only_sampled)):
            session.report.warnings.append(
                f"No {name} was found near {describe_spans(sampled)}, so those days were only"
                " sampled, and stay uncovered. `probe --date` settles any one of them."
            )

    await together(*map(search_package, planners))


async def find_extent(session: Session, prober: Prober, selection: Selection) -> None:
    """Follow one lasting series of each package back through time.

    A retired variant or Python has no wheel near today to go back from. This shows which days
    have builds at all, and their base versions, for about one request a day.
    """
    for package in selection.packages:
        anything = Selection(last=selection.last, packages=(package,), states=LIVE)
        newest = session.reader.newest_day(anything) or session.reader.newest_day(anything.on(None))
        wheels = session.reader.wheels(anything.on(newest)) if newest else ()
        series = [
            (w.variant != "cpu", not w.platform.endswith("x86_64"), python, w.variant, w.platform)
            for w in wheels
            if w.date and w.variant and (python := python_of_tags(w.python, w.abi))
        ]
        if series:
            *_, python, variant, platform = min(series)
            one_series = Selection(
                None, selection.last, (package,), (variant,), (python,), (machine_of_tag(platform),)
            )
            await discover(session, prober, one_series, named=False)
            await prober.confirm()


def load_history(session: Session, selection: Selection, package: str, settled: dt.date) -> History:
    """Load a package's known wheels and refused guesses.

    Where days were named, refusals on days that are not settled are left out, to be asked again.
    """
    history = History(selection.of(package))
    for wheel, state in nightlies_of(session.reader, package):
        history.add_wheel(wheel, exists=state in LIVE)
    for guess in refused_guesses(session.reader, package):
        if not selection.first or (guess.date or settled) <= settled:
            history.add_asked(guess)
    return history


def _skipped(evidence: Evidence, selection: Selection) -> Callable[[dt.date], bool]:
    """Return a test for the days that need no search.

    Days that were named are all searched. Otherwise a day is skipped while a page lists it, and
    then searched once, in case the page lacked something all along.
    """
    if selection.first:
        return lambda day: False
    coverage, last = evidence.coverage(selection), utc_today() - UPLOADS_LAST
    shown = [
        page.days
        for page in known_pages(evidence.reader).values()
        if page.days and not page.frozen and page.place.package == selection.first_package
    ]
    return lambda day: (
        day > last or (coverage.was_listed(day) and any(span.includes(day) for span in shown))
    )


async def _search(
    session: Session,
    prober: Prober,
    planner: Planner,
    settled: dt.date,
    on_progress: Callable[[], None],
) -> None:
    writer, selection = session.writer, planner.selection
    last_to_keep, refused_days = utc_today() - UPLOADS_LAST, set[dt.date]()

    async def store(batch: Answers) -> None:
        found = {wheel: content for wheel, content in batch.items() if content is not None}
        refused = [w for w in batch if w not in found and w.date and w.date <= last_to_keep]
        async with writer.transaction():
            await store_found(writer, found)
            await store_refusals(writer, refused)
        refused_days.update(filter(None, (wheel.date for wheel in refused)))
        session.report.found += len(found)

    async def undo() -> None:
        for span in spans_of(refused_days):
            await forget_search(writer, selection.between(*span))

    prober.if_flaky(undo)
    while True:
        guesses = planner.next_guesses()
        if (searched := planner.take_searched()) and await prober.confirm():
            on_progress()
            spans: dict[Scope, list[Span]] = defaultdict(list)
            for variant, days in searched:
                for scope in probe_scopes(selection, variant):
                    spans[scope] += spans_of(day for day in days if day <= settled)
            async with writer.transaction():
                for scope, of_scope in spans.items():
                    await writer.cover(scope, of_scope)
        if not guesses or prober.stopped:
            return
        answers = await prober.ask(guesses, store)
        planner.learn({g: answers[g] is not None if g in answers else None for g in guesses})


async def ask_for_pins(
    session: Session, prober: Prober, pins: Sequence[Selection]
) -> list[Selection]:
    """Probe for these pins, and return those found, or refused under every likely name."""
    settled_day, variants = Evidence(session.reader).settled_day, variant_folders(session.reader)
    packages = {"torch", *(pin.first_package for pin in pins)}
    histories = {name: load_history(session, Selection(), name, settled_day) for name in packages}
    names = {
        pin: names_of_pin(
            histories[pin.first_package].narrowed(pin), variants, histories["torch"].known
        )
        for pin in pins
    }
    found: set[WheelPath] = set()
    refused: set[WheelPath] = set()

    async def store(answers: Answers) -> None:
        refused.update(wheel for wheel, content in answers.items() if content is None)
        await store_answers(session, answers)

    def is_found(pin: Selection) -> bool:
        return not found.isdisjoint(names[pin])

    asked: set[WheelPath] = set()
    for size in _BATCH_SIZES:
        unasked = (
            [name for name in names[pin] if name not in asked] for pin in pins if not is_found(pin)
        )
        batch = list(dict.fromkeys(name for some in unasked for name in some[:size]))
        asked.update(batch)
        found.update(
            w for w, content in (await prober.ask(batch, store)).items() if content is not None
        )
    if all(map(is_found, pins)):
        prober.drop_refusals()  # Vouching for them would cost more than the finds did.
    await prober.confirm()
    missing = [
        p for p in pins if names[p] and refused.issuperset(names[p]) and p.days()[0] <= settled_day
    ]
    certain = [pin for pin in missing if _is_whole_name(session, pin)]
    async with session.writer.transaction():
        await store_refusals(session.writer, (name for pin in missing for name in names[pin]))
        for pin in certain:
            await store_missing(session.writer, pin)
    return [*filter(is_found, pins), *missing]


def _is_whole_name(session: Session, selection: Selection) -> bool:
    """Return False if the pin leaves out a build number that the name would have."""
    known = partial(session.reader.local_versions, selection.first_package)
    return any("+" in constraint.specifier for constraint in selection.constraints) or all(
        is_guessable(variant, known(variant)) for variant in selection.variants
    )


async def search_pending_pins(session: Session, prober: Prober, selection: Selection) -> set[str]:
    """Ask for the versions that imports have named. Returns their packages, to search on from."""
    pending = {
        imported.selection: imported
        for imported in pending_pins(session.reader)
        if imported.package in (selection.packages or (imported.package,))
        and selection.accepts_variant(imported.variant or None)
    }
    if not pending:
        return set()
    known = [pin for pin in pending if session.reader.newest_day(pin._replace(states=LIVE))]
    settled = known + await ask_for_pins(
        session, prober, [pin for pin in pending if pin not in known]
    )
    async with session.writer.transaction():
        await mark_pins_searched(session.writer, [pending[pin] for pin in settled])
    return {pin.first_package for pin in settled}


async def store_answers(session: Session, answers: Answers) -> None:
    found = {wheel: content for wheel, content in answers.items() if content is not None}
    async with session.writer.transaction():
        await store_found(session.writer, found)
    session.report.found += len(found)
