"""What a lookup's answer does and does not prove."""

from __future__ import annotations

import datetime as dt

from crawler.catalog.reader import Reader
from crawler.cli.output import PROGRAM, note
from crawler.errors import CannotTellError, CrawlerError, InputError, NotFoundError
from crawler.formats.days import describe_span, describe_spans, each_day, spans_of
from crawler.formats.names import plain_variant
from crawler.formats.selectors import Selection
from crawler.formats.text import count, suggestion
from crawler.model import ONE_DAY, TORCH_FAMILY, Wheel, utc_today

NEVER_CRAWLED = (
    "No crawl has run yet, so the catalog holds only its built-in history and any imports."
    f" Run `make crawl` or `{PROGRAM} crawl`."
)


def check_names(reader: Reader, selection: Selection) -> None:
    """Refuse a name that the index is known not to have; point out one that only may be a typo."""
    for package in selection.packages:
        if package in TORCH_FAMILY or package in reader.packages():
            continue
        if plain_variant(package):
            raise InputError(f"{package!r} is a variant, not a package: use --variant {package}")
        links = reader.root_links()
        if package not in links:
            hint = suggestion(package, {*reader.packages(), *links, *TORCH_FAMILY})
            if links and hint:
                raise InputError(f"The index has no package {package!r}.{hint}")
            note(f"The catalog has no package {package!r}.{hint}")
    for variant in selection.variants:
        if not reader.has_variant(variant):
            hint = suggestion(variant, {*reader.variants(), "cpu", "xpu"} - {variant})
            if not plain_variant(variant):
                raise InputError(f"{variant!r} is not a known variant.{hint}")
            if reader.setting("index_url"):
                note(f"The catalog has no variant {variant!r}.{hint}")


def caveats(reader: Reader, selection: Selection, wheels: list[Wheel]) -> list[str]:
    """What to know before trusting the wheels that were found."""
    lines = []
    if unchecked := sum(wheel.state == "unchecked" for wheel in wheels):
        lines.append(
            f"{count(unchecked, 'wheel')} unchecked: on record, but the URL may be dead,"
            " as PyTorch purges old nightlies."
        )
    if not reader.setting("index_url"):
        return [*lines, NEVER_CRAWLED]
    if days := _uncovered(reader, selection):
        lines.append(
            f"There may be more: the catalog does not cover {describe_spans(spans_of(days))}."
            f" {next_step(reader, selection, days)}"
        )
    return lines


def explain_empty(reader: Reader, selection: Selection) -> CrawlerError:
    """Why nothing matched: a known no, or a question that the catalog cannot answer."""
    first, last = selection.first, selection.last
    if not (first or last):
        variants = selection.variants or (None,)
        packages = selection.packages or ("torch",)
        if all(reader.last_looked_for(name, variant) for name in packages for variant in variants):
            return NotFoundError(
                "No wheel in the catalog matches. Days that it does not cover may have one."
                f" Try: {PROGRAM} probe {selection.as_options()}"
            )
        return CannotTellError(f"No wheel in the catalog matches. {next_step(reader, selection)}")
    if selection.packages and all(map(reader.is_undated, selection.packages)):
        names = ", ".join(selection.packages)
        return NotFoundError(f"The index lists no dated builds of {names}: look without a date.")
    nearest = _nearest_days(reader, selection)
    days = _uncovered(reader, selection)
    if days or not first:
        unknown = describe_spans(spans_of(days)) if days else f"every day up to {last}"
        return CannotTellError(
            f"Cannot tell: the catalog does not cover {unknown}.{nearest}\n"
            + next_step(reader, selection, days)
        )
    coverage = reader.coverage(selection)
    last = last or utc_today()
    days = each_day(first, last)
    if reader.edge_day(selection._replace(states=()), newest=True):
        verdict = f"No matching wheel is {' or '.join(selection.states)} for"
    elif all(map(coverage.was_listed, days)):
        verdict = "None built: the index listed no matching wheel for"
    else:
        verdict = "Probed, not found: no matching wheel answered for"
        if not all(map(coverage.is_exhausted, days)):
            nearest += f"\nA narrower probe tries more names. {next_step(reader, selection, days)}"
    return NotFoundError(f"{verdict} {describe_span(first, last)}.{nearest}")


def next_step(reader: Reader, selection: Selection, days: list[dt.date] | None = None) -> str:
    """The command that would cover these days."""
    if days and min(days) > utc_today():
        return "That is in the future."
    if days and min(days) >= utc_today() - ONE_DAY:
        return f"Builds may still arrive. Try: {PROGRAM} crawl"
    probe = f"{PROGRAM} probe {selection.as_options()}".rstrip()
    if not reader.setting("index_url"):
        return f"{NEVER_CRAWLED} For older days: {probe}"
    return f"Try: {probe if selection.first or selection.last else f'{PROGRAM} crawl'}"


def _uncovered(reader: Reader, selection: Selection) -> list[dt.date]:
    if not selection.first:
        return []
    coverage = reader.coverage(selection)
    days = each_day(selection.first, selection.last or max(selection.first, utc_today()))
    return [day for day in days if not coverage.covers(day)]


def _nearest_days(reader: Reader, selection: Selection) -> str:
    first, last = selection.first, selection.last
    before = first and reader.edge_day(
        selection._replace(first=None, last=first - ONE_DAY), newest=True
    )
    after = last and reader.edge_day(
        selection._replace(first=last + ONE_DAY, last=None), newest=False
    )
    days = [str(day) for day in (before, after) if day]
    if not days:
        return ""
    again = selection._replace(first=before or after, last=before or after).as_options()
    return f"\nNearest days with a match: {' and '.join(days)}. See: {PROGRAM} query {again}"
