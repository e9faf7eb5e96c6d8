"""What an install is about to do."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from crawler.formats.urls import redact
from crawler.messages.sets import (
    blocked_error,
    latest_notes,
    no_latest_error,
    warnings_of,
)
from crawler.model.errors import CrawlerError
from crawler.model.text import align, describe_size, printable
from crawler.operations.installing import Supply
from crawler.operations.resolve import NoLatest
from crawler.resolve.outcomes import Blocked

if TYPE_CHECKING:
    from crawler.operations.install import InstallPlan


def no_supply_error(why: NoLatest) -> CrawlerError:
    return blocked_error(why) if isinstance(why, Blocked) else no_latest_error(why)


def supply_notes(supply: Supply) -> Iterator[str]:
    yield from latest_notes(supply.latest) if supply.latest else ()
    yield from warnings_of(supply.found)


def plan_lines(plan: InstallPlan) -> list[str]:
    found = plan.supply.found
    heading = f"The nightly of {found.date} ({found.target}), into {plan.into.prefix}:"
    rows = [
        (f"  {name}", before or "-", "->", after or "removed")
        for name, before, after in plan.changes
    ]
    others = [
        printable(redact(f"  and {line}"))
        for line in plan.order.others
        if not line.startswith("--")
    ]
    if not rows:
        return [heading, "  It is already installed.", *others]
    size = "unknown size" if plan.download_size is None else describe_size(plan.download_size)
    return [
        heading,
        *align(rows),
        *others,
        f"To download: the nightlies ({size}), plus their dependencies.",
    ]


def plan_json(plan: InstallPlan) -> dict[str, object]:
    return {
        "python": plan.into.executable,
        "date": plan.supply.found.date,
        "variant": plan.supply.found.target.variant,
        "changes": [change._asdict() for change in plan.changes],
        "others": list(map(redact, plan.order.others)),
        "download_size": plan.download_size,
    }
