"""Show what the catalog holds and covers, and how the last crawl went."""

from __future__ import annotations

import argparse
import datetime as dt
from collections import defaultdict
from typing import NamedTuple

from crawler.catalog.channels import ChannelSummary, channel_summaries
from crawler.catalog.coverage import CoveredSpan
from crawler.catalog.crawls import Crawl, count_by_state, last_crawl, last_new_wheel, last_success
from crawler.catalog.integrity import find_damage
from crawler.catalog.pages import known_pages, stale_since
from crawler.catalog.reader import Reader
from crawler.catalog.storage import damage_error
from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.model.days import Span, describe_spans, merge_spans, moment_of, now
from crawler.model.errors import CannotTellError
from crawler.model.packages import CORE_PACKAGES
from crawler.model.selectors import parse_duration
from crawler.model.settings import Settings
from crawler.model.text import align, count, printable, timestamp
from crawler.model.wheel import State

EXAMPLE = "--max-age 24h"


class Status(NamedTuple):
    path: str
    index_url: str | None
    states: dict[State, int]
    last_crawl: Crawl | None
    last_success: dt.datetime | None
    coverage: list[CoveredSpan]
    stale_since: dt.date | None  # The newest listed build, if the index has had none for too long.
    last_new_wheel: dt.datetime | None
    channels: list[ChannelSummary]  # Of releases. All else here is about nightlies.

    def has_recent_success(self, max_age: dt.timedelta) -> bool:
        return _is_within(self.last_success, max_age)

    def has_stalled(self, max_age: dt.timedelta) -> bool:
        """Return whether crawls succeed only in reading a stale index over again."""
        return self.stale_since is not None and not _is_within(self.last_new_wheel, max_age)


def status(settings: Settings, *, check: bool = False) -> Status:
    with Reader(settings.db) as reader:
        if check and (fault := find_damage(reader)):
            raise damage_error(reader.path, fault)
        stale = stale_since(known_pages(reader).values())
        return Status(
            path=reader.path,
            index_url=reader.index_url(),
            states=count_by_state(reader),
            last_crawl=last_crawl(reader),
            last_success=last_success(reader),
            coverage=reader.covered_spans(),
            stale_since=stale,
            last_new_wheel=last_new_wheel(reader) if stale else None,
            channels=channel_summaries(reader),
        )


def _is_within(moment: dt.datetime | None, age: dt.timedelta) -> bool:
    return moment is not None and moment_of(now()) - moment <= age


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-age", metavar="12h", help="exit 3 unless a crawl has succeeded this recently"
    )
    parser.add_argument("--check", action="store_true", help="read the whole file, for damage")
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    max_age = None if arguments.max_age is None else parse_duration(arguments.max_age)
    found = status(options.settings_from(arguments), check=arguments.check)
    if arguments.format == "json":
        print_json(_as_json(found))
    else:
        print_lines(_as_lines(found))
    if arguments.check:
        note("Checked: no damage found.")
    if max_age and found.has_recent_success(max_age) and found.has_stalled(max_age):
        raise CannotTellError(
            f"Stale: crawls succeed, but the index has had no build since {found.stale_since}."
        )
    if max_age is None or found.has_recent_success(max_age):
        return 0
    if not found.last_success:
        raise CannotTellError("Stale: no crawl has succeeded in reading the usual pages.")
    raise CannotTellError(
        f"Stale: the last successful crawl, at {timestamp(found.last_success)},"
        f" is older than {arguments.max_age}."
    )


def _as_json(found: Status) -> dict[str, object]:
    return {
        "catalog": found.path,
        "index_url": found.index_url,
        "wheels": sum(found.states.values()),
        "states": found.states,
        "last_crawl": found.last_crawl and found.last_crawl._asdict(),
        "last_success": found.last_success,
        "channels": {
            one.channel: {
                "wheels": sum(one.states.values()),
                "states": one.states,
                "newest_torch": one.newest_torch,
                "read_at": one.read_at,
                "followed": one.is_followed,
            }
            for one in found.channels
        },
        "coverage": [
            {name: value or None for name, value in scope._asdict().items()}
            | {"from": span.first, "to": span.last}
            for scope, span in found.coverage
        ],
    }


def _as_lines(found: Status) -> list[str]:
    summary = [
        ("Catalog", found.path),
        ("Index", found.index_url or "none read yet"),
        ("Wheels", f"{sum(found.states.values()):,} ({_by_state(found.states)})"),
        ("Last crawl", _describe_crawl(found)),
        ("Last success", timestamp(found.last_success) if found.last_success else "never"),
        *((f"{one.channel.title()} channel", _describe_channel(one)) for one in found.channels),
    ]
    if found.stale_since:
        summary.append(("Warning", f"the index looks stale: no build since {found.stale_since}"))
    failures = found.last_crawl.failures if found.last_crawl else ()
    return [
        *align(summary),
        *(f"  {printable(line)}" for line in failures),
        *_coverage_lines(found),
    ]


def _by_state(states: dict[State, int]) -> str:
    return ", ".join(f"{number:,} {state}" for state, number in states.items() if number)


def _describe_channel(one: ChannelSummary) -> str:
    parts = (
        f"{count(sum(one.states.values()), 'wheel')} ({_by_state(one.states)})",
        one.newest_torch and f"up to torch {one.newest_torch}",
        f"read {timestamp(one.read_at)}" if one.read_at else "no page read",
        None if one.is_followed else "not kept fresh by crawls",
    )
    return ", ".join(filter(None, parts))


def _describe_crawl(found: Status) -> str:
    if not (crawl := found.last_crawl):
        return "none has run"
    if not crawl.finished_at:
        return f"started {timestamp(crawl.started_at)}, still running or stopped"
    return f"{timestamp(crawl.finished_at)}, {count(len(crawl.failures), 'failure')}"


def _coverage_lines(found: Status) -> list[str]:
    spans: dict[tuple[str, str], list[Span]] = defaultdict(list)
    scopes, shown = {scope for scope, _ in found.coverage}, set()
    for scope, span in found.coverage:
        is_part = scope.variant and scope._replace(variant="") in scopes
        if not is_part and (scope.package in CORE_PACKAGES or scope.source == "probe"):
            parts = scope.package, scope.variant, scope.python, scope.platform
            spans[" ".join(filter(None, parts)), scope.source].append(span)
            shown.add(scope.package)
    rows = [(*key, describe_spans(merge_spans(spans[key]))) for key in sorted(spans)]
    lines = ["", *align([("COVERED", "BY", "DAYS"), *rows])] if rows else []
    if others := {scope.package for scope in scopes} - shown:
        lines.append(f"--format json also has {count(len(others), 'other package')}.")
    return lines
