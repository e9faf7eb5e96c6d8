"""Show what the catalog holds and covers, and how the last crawl went."""

from __future__ import annotations

import argparse
import datetime as dt
from collections import defaultdict

from crawler.catalog.coverage import Scope
from crawler.catalog.reader import Reader
from crawler.catalog.status import Crawl, count_by_state, last_crawl
from crawler.cli import options
from crawler.cli.output import print_json, print_lines
from crawler.errors import CannotTellError
from crawler.formats.days import Span, describe_spans, merge_spans
from crawler.formats.selectors import parse_duration
from crawler.formats.text import align, count, printable, timestamp
from crawler.model import CORE_PACKAGES


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-age", metavar="12h", help="exit 3 unless a crawl has succeeded this recently"
    )
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    max_age = None if arguments.max_age is None else parse_duration(arguments.max_age)
    with Reader(arguments.db) as reader:
        index, states = reader.setting("index_url"), count_by_state(reader)
        last, success = last_crawl(reader), last_crawl(reader, successful=True)
        coverage = reader.coverage_records()
    succeeded_at = success.finished_at if success else None
    if arguments.format == "json":
        print_json(
            {
                "catalog": reader.path,
                "index_url": index,
                "wheels": sum(states.values()),
                "states": states,
                "last_crawl": last and last._asdict(),
                "last_success": succeeded_at,
                "coverage": [_coverage_json(*record) for record in coverage],
            }
        )
    else:
        by_state = ", ".join(f"{number:,} {state}" for state, number in states.items() if number)
        summary = [
            ("Catalog", reader.path),
            ("Index", index or "none read yet"),
            ("Wheels", f"{sum(states.values()):,} ({by_state})"),
            ("Last crawl", _describe(last)),
            ("Last success", timestamp(succeeded_at) if succeeded_at else "never"),
        ]
        failures = [f"  {printable(failure)}" for failure in last.failures] if last else []
        print_lines([*align(summary), *failures, *_coverage_lines(coverage)])
    if max_age is not None and not succeeded_at:
        raise CannotTellError("Stale: no crawl has succeeded yet.")
    if max_age is not None and succeeded_at and dt.datetime.now(dt.UTC) - succeeded_at > max_age:
        raise CannotTellError(
            f"Stale: the last successful crawl, at {timestamp(succeeded_at)},"
            f" is older than {arguments.max_age}."
        )
    return 0


def _describe(crawl: Crawl | None) -> str:
    if not crawl:
        return "none has run"
    if not crawl.finished_at:
        return f"started {timestamp(crawl.started_at)}, still running or stopped"
    return f"{timestamp(crawl.finished_at)}, {count(len(crawl.failures), 'failure')}"


def _coverage_json(scope: Scope, span: Span) -> dict[str, object]:
    fields = {name: value or None for name, value in scope._asdict().items()}
    return {**fields, "from": span[0], "to": span[1]}


def _coverage_lines(records: list[tuple[Scope, Span]]) -> list[str]:
    spans: dict[tuple[str, str], list[Span]] = defaultdict(list)
    scopes = {scope for scope, _ in records}
    for scope, span in records:
        is_part = scope.variant and scope._replace(variant="") in scopes
        if not is_part and (scope.package in CORE_PACKAGES or scope.source == "probe"):
            spans[" ".join(filter(None, scope[:4])), scope.source].append(span)
    others = {scope.package for scope, _ in records} - {key[0].split()[0] for key in spans}
    rows = [(*key, describe_spans(merge_spans(spans[key]))) for key in sorted(spans)]
    lines = ["", *align([("COVERED", "BY", "DAYS"), *rows])] if rows else []
    if others:
        lines.append(f"--format json also has {count(len(others), 'other package')}.")
    return lines
