"""A whole crawl, and a whole probe."""

from __future__ import annotations

from crawler.catalog import probes
from crawler.catalog.status import count_wheels
from crawler.crawl.discovery import discover, find_extent
from crawler.crawl.prober import Prober
from crawler.crawl.run import Report, Run, RunSettings, open_run
from crawler.crawl.settling import settle
from crawler.crawl.sidecars import fetch_advertised
from crawler.crawl.walk import read_pages_of, walk_index
from crawler.errors import CannotTellError, CrawlerError
from crawler.formats.days import describe_latest
from crawler.formats.selectors import Selection
from crawler.model import CORE_PACKAGES, TORCH_FAMILY, utc_today

DEFAULT_BUDGET = 10_000
_RECHECK_SHARE = 20  # One part in this many goes to wheels that upstream may have purged.


async def crawl(settings: RunSettings, selection: Selection, budget: int, metadata: bool) -> Report:
    async with open_run(settings) as run:
        async with run.writer.transaction():
            await run.writer.start_crawl()
        try:
            await _crawl(run, _with_variant_of_url(run, selection), budget, metadata)
        except CrawlerError as error:
            await _finish(run, [*run.report.failures, str(error)])
            raise
        await _finish(run, run.report.failures)
        return run.report


async def probe(
    settings: RunSettings,
    selection: Selection,
    budget: int,
    *,
    recheck: bool = False,
    latest: bool = False,
) -> Report:
    async with open_run(settings) as run:
        selection = _with_default_packages(_with_variant_of_url(run, selection))
        await read_pages_of(run, selection, to_probe=True)
        if not _has_own_index(run):
            run.report.failures.append("The index lists none of these packages to start from.")
            return run.report
        if latest:
            selection = _latest(run, selection)
        prober = Prober(run, budget)
        if recheck and await prober.start():  # Nothing is forgotten while a block is on.
            await probes.mark_due(run.writer, selection)
            if not selection.states:
                await probes.forget_search(run.writer, selection)
        await settle(run, prober, probes.due_wheels(run.reader, selection, budget + 1))
        if not selection.states:
            if not selection.first and any(selection[3:6]):
                await find_extent(run, prober, selection)
            await discover(run, prober, selection, named=True)
        await prober.finish()
        return run.report


def _latest(run: Run, selection: Selection) -> Selection:
    day = run.reader.edge_day(selection, newest=True)
    if not day:
        raise CannotTellError("No wheel in the catalog matches, so there is no latest day.")
    run.report.notes.append(describe_latest(day, utc_today()))
    return selection._replace(first=day, last=day)


async def _crawl(run: Run, selection: Selection, budget: int, metadata: bool) -> None:
    before = count_wheels(run.reader)
    await walk_index(run, selection)
    run.report.new_wheels = count_wheels(run.reader) - before
    if not _has_own_index(run):
        return
    if metadata:
        await fetch_advertised(run, selection._replace(packages=selection.packages or TORCH_FAMILY))
    if budget:
        prober = Prober(run, budget)
        rechecks = probes.stalest_wheels(run.reader, selection, max(1, budget // _RECHECK_SHARE))
        await settle(run, prober, rechecks + probes.due_wheels(run.reader, selection, budget))
        await discover(run, prober, _with_default_packages(selection), named=False)
        await prober.finish()


async def _finish(run: Run, failures: list[str]) -> None:
    async with run.writer.transaction():
        await run.writer.finish_crawl(failures)


def _has_own_index(run: Run) -> bool:
    """Until an index has shown a wheel, its refusals say nothing about the catalog's."""
    return run.reader.setting("index_url") == run.client.index.root


def _with_variant_of_url(run: Run, selection: Selection) -> Selection:
    variants = (*selection.variants, run.client.index.variant)
    return selection._replace(variants=tuple(dict.fromkeys(filter(None, variants))))


def _with_default_packages(selection: Selection) -> Selection:
    return selection._replace(packages=selection.packages or CORE_PACKAGES)
