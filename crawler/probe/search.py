"""What is probed in one run: for a crawl, and for a selection that someone named."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from crawler.catalog.evidence import Evidence
from crawler.catalog.probes import due_wheels, mark_due, stalest_wheels, suspects_at
from crawler.catalog.refusals import forget_premature, forget_search
from crawler.crawl.session import Session
from crawler.model.names import WheelPath
from crawler.model.selection import Selection
from crawler.model.settings import DEFAULT_BUDGET
from crawler.probe.discovery import (
    ask_for_pins,
    discover,
    find_extent,
    keep_found,
    search_pending_pins,
)
from crawler.probe.prober import Prober
from crawler.probe.rechecks import recheck_gone, recheck_refusals, verify

_SURVEY_FOR_PINS = 12  # So that even a pin that was never built is settled in under 60 requests.
_PURGE_SHARE = 20  # One part in this many goes to wheels that upstream may have purged,
_REVISION_SHARE = 5  # and one in this many each to gone wheels and to refused guesses.


async def probe_for_crawl(session: Session, selection: Selection, budget: int) -> int:
    """Returns what is left of the budget."""
    prober, share = await _prober(session, budget), max(1, budget // _REVISION_SHARE)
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
    """Keep those that exist. That the others do not is of no use."""
    prober = Prober(session, DEFAULT_BUDGET)
    await prober.ask(names, partial(keep_found, session))
    prober.drop_refusals()
    await prober.finish()


async def _prober(session: Session, budget: int) -> Prober:
    settled = Evidence(session.reader).settled_day
    async with session.writer.transaction():
        await forget_premature(session.writer, settled)
    return Prober(session, budget)
