"""Reporting on a range of days, some of which have no set."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from crawler.cli.output import PROGRAM, note
from crawler.errors import CannotTellError, CrawlerError, NotFoundError
from crawler.formats.days import describe_span, describe_spans, spans_of
from crawler.formats.text import count
from crawler.resolve.resolver import Resolver
from crawler.resolve.sets import NoSet, WheelSet, in_doubt


def note_days(resolver: Resolver, outcomes: Sequence[WheelSet | NoSet]) -> None:
    """List the days that were skipped and why, and the sets that come with a warning."""
    target = resolver.shelf.target
    for _, alike in groupby(outcomes, key=_sameness):
        run = list(alike)
        first, days = run[0], describe_span(run[0].date, run[-1].date)
        if isinstance(first, WheelSet):
            note(*(f"{days}: {warning}" for warning in first.warnings))
        else:
            reason = first.reason.replace(str(first.date), "them") if len(run) > 1 else first.reason
            note(f"Skipped {days} ({target}): {reason}.")
    skipped = [outcome for outcome in outcomes if isinstance(outcome, NoSet)]
    if uncovered := [outcome.date for outcome in skipped if outcome.obstacle == "uncovered"]:
        selection = target.selection(*resolver.packages)._replace(
            first=uncovered[0], last=uncovered[-1]
        )
        note(f"To cover more days: {PROGRAM} probe {selection.as_options()}")


def no_day_error(outcomes: Sequence[WheelSet | NoSet], advice: str = "") -> CrawlerError:
    days = describe_spans(spans_of(outcome.date for outcome in outcomes))
    if unknown := {doubt.date for doubt in in_doubt(outcomes)}:
        return CannotTellError(f"Cannot tell for {count(len(unknown), 'day')} of {days}.{advice}")
    return NotFoundError(f"No day of {days} has a set.{advice}")


def _sameness(outcome: WheelSet | NoSet) -> object:
    if isinstance(outcome, WheelSet):
        return outcome.warnings
    return outcome.reason.replace(str(outcome.date), "")
