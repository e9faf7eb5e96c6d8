"""Work out what the user's arguments mean, in two steps.

`arguments.parse_request` only parses. The functions here then look up what depends on the catalog
or the index: `latest`, a release's last nightly, and `--variant auto`. They import the resolver
only for one of those, so that a plain lookup starts quickly.
"""

import datetime as dt
import re

from crawler.model import log
from crawler.model.builds import BuildId, Nightly
from crawler.model.days import describe_days
from crawler.model.errors import InputError
from crawler.model.requirements import Requirement
from crawler.model.selection import Selection
from crawler.model.selectors import (
    DateLike,
    parse_date,
    parse_days,
    parse_release,
    parse_series,
    tidy_value,
)
from crawler.model.settings import Settings
from crawler.model.variants import AUTO
from crawler.request.arguments import (
    RawArguments,
    Request,
    is_latest,
    parse_hardware,
    parse_request,
    refuse_other_builds,
)


def interpret(settings: Settings, raw: RawArguments, *, for_set: bool = False) -> Request:
    """Parse the arguments, then resolve the days and the variant that they name.

    A set needs one version and one variant. So with `for_set`, a channel alone means its latest
    release, and `auto` chooses for a pasted release whose text does not say.
    """
    request = resolve_dates(settings, parse_request(settings, raw))
    selection = request.selection
    if for_set and selection.channel != "nightly":
        request = request.or_latest()
        if request.texts and not selection.variants:
            selection = selection._replace(variants=(AUTO,))
    return request._replace(selection=resolve_variant(settings, selection, raw))


def resolve_dates(settings: Settings, request: Request) -> Request:
    """Narrow a parsed request to the days that its options name, which must agree with its pins."""
    raw, selection = request.raw, request.selection
    if selection.channel != "nightly":
        return request
    _note_range_of_nightlies(request)
    date, start, end = (
        None if value is None else resolve_date(settings, value, selection)
        for value in (raw.date, raw.start, raw.end)
    )
    first, last = parse_days(date, start, end, raw.last)
    if series := parse_series(raw.date):  # Its last day can have the next release's first too.
        selection = selection._replace(
            constraints=(*selection.constraints, Requirement("torch", f"=={series}.*"))
        )
    if not selection.first:
        return request._replace(selection=selection.between(first, last), is_one_day=bool(date))
    if raw.latest or not selection.between(first, last).includes(selection.first):
        other = "the latest" if raw.latest else describe_days(filter(None, (first, last)))
        raise InputError(f"Two days are named: {selection.first} by a pin, and {other}.")
    return request._replace(selection=selection, is_one_day=True)


def _note_range_of_nightlies(request: Request) -> None:
    """Say that a range such as `torch==2.9.*` limits nightlies, as to pip it means releases."""
    raw, selection = request.raw, request.selection
    if "*" in str(raw.date):
        ranges = [f"torch=={parse_series(raw.date)}.*"]
    elif raw.date or raw.start or raw.end or raw.last or selection.first:
        return
    else:
        ranges = [str(pin) for pin in selection.constraints if "dev" not in pin.specifier]
    if ranges and raw.channel is None:
        log.info(
            f"Looking for {ranges[0]} among the nightlies. For releases, add --channel stable."
        )


def resolve_date(settings: Settings, value: DateLike, selection: Selection) -> dt.date:
    """Return the day that a date, `latest` or a release's number stands for."""
    refuse_other_builds(value)
    if not (is_latest(value) or parse_series(value)):
        _refuse_versions(value)
        return parse_date(value)
    from crawler.request.days import last_nightly_of, latest_day

    if series := parse_series(value):
        return last_nightly_of(settings, series)
    variants = tuple(variant for variant in selection.variants if variant != AUTO)
    return latest_day(settings, selection._replace(variants=variants))


def _refuse_versions(value: DateLike) -> None:
    """Explain a version that names no day, which would otherwise be called a mistyped date."""
    if release := parse_release(value):
        raise InputError(f"{value!r} is the {release.title}, which has no day. Give a nightly's.")
    if isinstance(value, str) and (match := re.search(r"(\d+\.\d+)\.\d+\.dev$", tidy_value(value))):
        raise InputError(f"{value!r} has no nightlies: write {match[1]}.0.dev")


def resolve_compared(settings: Settings, value: DateLike, selection: Selection) -> BuildId:
    """Return one side of a comparison: `2.9.1` and `2.10rc` are releases, but `2.9` is a day."""
    refuse_other_builds(value)
    release = parse_release(value)
    if release and (release.channel == "test" or release.version in str(value)):
        return release
    return Nightly(resolve_date(settings, value, selection))


def resolve_variant(settings: Settings, selection: Selection, raw: RawArguments) -> Selection:
    """Replace `auto` in the selection by the variant that suits the GPU."""
    if AUTO not in selection.variants:
        return selection
    from crawler.resolver.variants import choose_variant

    chosen = choose_variant(settings, selection, parse_hardware(raw))
    variants = (chosen if variant == AUTO else variant for variant in selection.variants)
    return selection._replace(variants=tuple(dict.fromkeys(variants)))
