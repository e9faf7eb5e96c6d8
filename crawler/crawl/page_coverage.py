"""Which days the pages of one run cover."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence

from crawler.catalog.coverage import CoveredSpan, Scope
from crawler.catalog.evidence import Evidence
from crawler.catalog.listings import share_unlisted
from crawler.catalog.pages import PageRecord
from crawler.crawl.page_meaning import LONGEST_OUTAGE
from crawler.crawl.session import Run
from crawler.model.days import Span
from crawler.model.selection import Selection

_MOST_UNLISTED = 0.1  # A page that lacks more of its days' known wheels is having a bad day.


async def cover_listed_days(
    run: Run, read: Sequence[PageRecord], known: Mapping[str, PageRecord]
) -> None:
    evidence, covered = Evidence(run.reader), []
    torch = next((page for page in read if page.path == "torch/"), None)
    for page in read:
        top = known.get(page.place.top)
        # With nothing to compare it to, a frozen page may be a snapshot of a live one.
        is_superseded = page.frozen and top is not None and top.days is not None
        if page.kind != "package" or not (page.days and page.settled_day) or is_superseded:
            continue
        scope = Scope(page.place.package, page.place.folder)
        span = Span(page.days.first, _last_day(evidence, page, torch) or page.settled_day)
        if span.first > span.last:
            continue
        if share_unlisted(run.reader, page, page.days) > _MOST_UNLISTED:
            run.report.warnings.append(
                f"{page.path} lacks many wheels of its own days, so it covers no new day."
            )
        else:
            covered.append(CoveredSpan(scope, span))
    async with run.writer.transaction():
        for scope, span in covered:
            await run.writer.cover(scope, [span])


def _last_day(evidence: Evidence, page: PageRecord, torch: PageRecord | None) -> dt.date | None:
    """A package that has been silent for weeks while torch's page moved on has stopped."""
    if not (torch and torch.settled_day and page.days) or page.place.folder:
        return None
    newest = evidence.reader.newest_day(Selection(packages=(page.place.package,)))
    has_stopped = newest == page.days.last and torch.settled_day - page.days.last > LONGEST_OUTAGE
    return torch.settled_day if has_stopped else None
