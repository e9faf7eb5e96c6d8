"""Reading the index into the catalog, and probing for what it no longer lists."""

from __future__ import annotations

from crawler.catalog import probes
from crawler.catalog.status import count_wheels
from crawler.context import Report, Run, open_run
from crawler.crawl.dependencies import fetch_advertised
from crawler.crawl.walk import walk_index
from crawler.model.errors import CrawlerError
from crawler.model.packages import TORCH_FAMILY
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.probe.discovery import discover
from crawler.probe.prober import Prober
from crawler.probe.verification import verify
from crawler.workers import run_until_stopped

_RECHECK_SHARE = 20  # One part in this many goes to wheels that upstream may have purged.


def crawl(settings: Settings, selection: Selection, budget: int, *, metadata: bool) -> Report:
    async def job() -> Report:
        async with open_run(settings) as run:
            async with run.writer.transaction():
                await run.writer.start_crawl()
            try:
                await _crawl(run, run.with_variant_of_url(selection), budget, metadata)
            except CrawlerError as error:
                await _finish(run, [*run.report.failures, str(error)])
                raise
            await _finish(run, run.report.failures)
            return run.report

    return run_until_stopped(job())


async def _crawl(run: Run, selection: Selection, budget: int, metadata: bool) -> None:
    before = count_wheels(run.reader)
    await walk_index(run, selection)
    run.report.new_wheels = count_wheels(run.reader) - before
    if not run.is_own_index:
        return
    if metadata:
        await fetch_advertised(run, selection.of(*selection.packages or TORCH_FAMILY))
    if budget:
        prober = Prober(run, budget)
        rechecks = probes.stalest_wheels(run.reader, selection, max(1, budget // _RECHECK_SHARE))
        await verify(run, prober, rechecks + probes.due_wheels(run.reader, selection, budget))
        await discover(run, prober, selection.or_core_packages(), named=False)
        await prober.finish()


async def _finish(run: Run, failures: list[str]) -> None:
    async with run.writer.transaction():
        await run.writer.finish_crawl(failures)
