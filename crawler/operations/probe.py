"""Finding the unlisted wheels of a selection."""

from __future__ import annotations

from crawler.catalog.dependencies import read_from_the_file
from crawler.crawl.metadata import fetch_metadata
from crawler.crawl.session import Report, Run, open_run
from crawler.crawl.walk import read_pages_of
from crawler.model.days import describe_age, utc_today
from crawler.model.errors import CannotTellError, InputError
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.probe.search import search
from crawler.workers import run_until_stopped


def probe(
    settings: Settings,
    selection: Selection,
    budget: int,
    *,
    recheck: bool = False,
    latest: bool = False,
) -> Report:
    if selection.first and selection.first > utc_today():
        raise InputError(f"{selection.first} is in the future")

    async def job() -> Report:
        async with open_run(settings) as run:
            wanted = run.with_variant_of_url(selection).or_core_packages()
            await read_pages_of(run, wanted, to_probe=True)
            if run.is_own_index:
                await _probe(run, _latest(run, wanted) if latest else wanted, budget, recheck)
            else:
                run.report.failures.append("The index lists none of these packages to start from.")
            return run.report

    return run_until_stopped(job())


async def _probe(run: Run, selection: Selection, budget: int, recheck: bool) -> None:
    # Only the file itself can show that these were uploaded again with other pins.
    to_reread = read_from_the_file(run.reader, selection) if recheck else []
    await search(run, selection, budget, recheck=recheck)
    if to_reread and not run.report.failures:
        run.report.warnings += await fetch_metadata(run, to_reread)
    run.note_giving_up()


def _latest(run: Run, selection: Selection) -> Selection:
    day = run.reader.newest_day(selection)
    if not day:
        raise CannotTellError("No wheel in the catalog matches, so there is no latest day.")
    run.report.notes.append(f"The newest match is from {day}: {describe_age(day)}.")
    return selection.on(day)
