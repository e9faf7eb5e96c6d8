"""What is probed in one run: for a crawl, and for a selection that someone named."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from crawler.catalog.evidence import Evidence
from crawler.catalog.probes import due_wheels, mark_due, stalest_wheels, suspects_at
from crawler.catalog.refusals import forget_premature, forget_search
from crawler.crawl.session import Run
from crawler.model.names import WheelPath
from crawler.model.selection import Selection
from crawler.model.settings import DEFAULT_BUDGET
from crawler.probe.discovery import ask_for_pins, discover, find_extent, follow_leads, keep_found
from crawler.probe.prober import Prober
from crawler.probe.rechecks import recheck_gone, recheck_refusals, verify

_SURVEY_FOR_PINS = 12  # So that even a pin that was never built is settled in under 60 requests.
_PURGE_SHARE = 20  # One part in this many goes to wheels that upstream may have purged,
_REVISION_SHARE = 5  # and one in this many each to gone wheels and to refused guesses.


async def probe_for_crawl(run: Run, selection: Selection, budget: int) -> int:
    """Returns what is left of the budget."""
    prober, share = await _prober(run, budget), max(1, budget // _REVISION_SHARE)
    stalest = stalest_wheels(run.reader, selection, max(1, budget // _PURGE_SHARE))
    await verify(run, prober, stalest + due_wheels(run.reader, selection, budget))
    await recheck_gone(run, prober, selection, share)
    revised = await recheck_refusals(run, prober, selection, share)
    revised |= await follow_leads(run, prober, selection)
    packages = dict.fromkeys((*selection.or_core_packages().packages, *sorted(revised)))
    await discover(run, prober, selection.of(*packages), named=False)
    return await prober.finish()


async def search(run: Run, selection: Selection, budget: int, *, recheck: bool = False) -> None:
    prober = await _prober(run, budget)
    if recheck and await prober.start():  # Nothing is forgotten while a block is on.
        await mark_due(run.writer, selection)
        if not selection.states:
            async with run.writer.transaction():
                await forget_search(run.writer, selection)
    await verify(run, prober, due_wheels(run.reader, selection, budget + 1))
    if not selection.states:
        if not selection.first and selection.is_narrow:
            await find_extent(run, prober, selection)
        await discover(run, prober, selection, named=True)
    await prober.finish()


async def check_wheels(run: Run, wheels: Iterable[WheelPath]) -> None:
    prober = Prober(run, DEFAULT_BUDGET)
    await verify(run, prober, suspects_at(run.reader, wheels))
    await prober.finish()


async def check_pins(run: Run, pins: Sequence[Selection]) -> None:
    prober = Prober(run, DEFAULT_BUDGET, _SURVEY_FOR_PINS)
    await ask_for_pins(run, prober, pins)
    await prober.finish()


async def try_names(run: Run, names: Sequence[WheelPath]) -> None:
    """Keep those that exist. That the others do not is of no use."""
    prober = Prober(run, DEFAULT_BUDGET)
    await prober.ask(names, partial(keep_found, run))
    prober.drop_refusals()
    await prober.finish()


async def _prober(run: Run, budget: int) -> Prober:
    settled = Evidence(run.reader).settled_day
    async with run.writer.transaction():
        await forget_premature(run.writer, settled)
    return Prober(run, budget)
