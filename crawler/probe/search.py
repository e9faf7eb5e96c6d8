"""A whole probe of one selection: the wheels in doubt, and then the unknown ones."""

from __future__ import annotations

from crawler.catalog import probes
from crawler.context import Run
from crawler.model.selection import Selection
from crawler.probe.discovery import discover, find_extent
from crawler.probe.prober import Prober
from crawler.probe.verification import verify


async def search(run: Run, selection: Selection, budget: int, *, recheck: bool = False) -> None:
    prober = Prober(run, budget)
    if recheck and await prober.start():  # Nothing is forgotten while a block is on.
        await probes.mark_due(run.writer, selection)
        if not selection.states:
            await probes.forget_search(run.writer, selection)
    await verify(run, prober, probes.due_wheels(run.reader, selection, budget + 1))
    if not selection.states:
        if not selection.first and selection.is_narrow:
            await find_extent(run, prober, selection)
        await discover(run, prober, selection, named=True)
    await prober.finish()
