"""From the ways that people name nightlies to a selection."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from crawler.model.days import describe_days
from crawler.model.errors import InputError
from crawler.model.packages import KNOWN_NIGHTLIES, SOURCE
from crawler.model.selection import Limit, Selection
from crawler.model.selectors import (
    DateLike,
    Several,
    parse_date,
    parse_days,
    parse_package,
    parse_selection,
    parse_several,
    tidy_value,
)
from crawler.model.settings import Settings
from crawler.model.variants import AUTO, variant_named_by

if TYPE_CHECKING:
    from crawler.model.gpus import Hardware

_RELEASE = re.compile(
    r"(?:torch ?==? ?)?v?([0-9]{1,2}\.[0-9]{1,2})(?:\.[0-9]{1,2}|\.\*)?(?:\+[\w.]+)?"
)


class RawArguments(NamedTuple):
    """As it was typed."""

    what: Sequence[str] = ()
    files: Sequence[str] = ()
    date: DateLike | None = None
    start: DateLike | None = None
    end: DateLike | None = None
    last: int | None = None
    latest: bool = False
    package: Several = None
    variant: Several = None
    python: Several = None
    platform: Several = None
    state: Several = None
    gpu: Several = None
    driver: str | None = None


class Request(NamedTuple):
    selection: Selection
    latest: bool = False
    is_one_day: bool = False
    texts: Mapping[str, str] = {}  # Of each file, as standard input can be read only once.

    is_by_hardware: bool = False  # Whether the GPU chose the variant.

    def or_latest(self) -> "Request":
        has_days = self.selection.first or self.selection.last
        return self if has_days else self._replace(latest=True)


def interpret(settings: Settings, named: RawArguments) -> Request:
    request = interpret_literally(settings, named)
    return request._replace(selection=with_variant_chosen(settings, request.selection, named))


def with_variant_chosen(settings: Settings, selection: Selection, named: RawArguments) -> Selection:
    if AUTO not in selection.variants:
        return selection
    from crawler.resolver.variants import choose_variant

    chosen = choose_variant(settings, selection, hardware_named(named))
    variants = (chosen if variant == AUTO else variant for variant in selection.variants)
    return selection._replace(variants=tuple(dict.fromkeys(variants)))


def hardware_named(named: RawArguments) -> "Hardware":
    from crawler.environment.hardware import hardware_of

    return hardware_of(named.gpu, named.driver)


def interpret_literally(settings: Settings, named: RawArguments) -> Request:
    """`--variant auto` is left as it is."""
    named, pins = classify_arguments(named)
    if named.gpu or named.driver is not None:
        hardware_named(named)  # A mistake in them is refused even where they are not needed.
    if named.latest and named.date is not None:
        raise InputError("give --date or --latest, not both")
    selection = parse_selection(
        package=named.package,
        variant=named.variant,
        python=named.python,
        platform=named.platform,
        state=named.state,
    )
    if selection.variants in ((), (AUTO,)) and (variant := variant_in(named.date)):
        selection = selection._replace(variants=(variant,))
    texts: dict[str, str] = {}
    if pins or named.files:
        from crawler.request.pasted import with_pasted  # A plain lookup has no use for it.

        has_day = any((named.date, named.start, named.end, named.last, named.latest))
        selection, texts = with_pasted(settings, selection, pins, named.files, has_day)
    date, start, end = (
        None if one is None else day_named(settings, one, selection)
        for one in (named.date, named.start, named.end)
    )
    first, last = parse_days(date, start, end, named.last)
    if release := release_named(named.date):  # Its last day can have the next release's first too.
        selection = selection._replace(limits=(*selection.limits, Limit("torch", f"=={release}.*")))
    if not selection.first:
        return Request(selection.between(first, last), named.latest, bool(date), texts)
    if named.latest or not selection.between(first, last).includes(selection.first):
        other = "the latest" if named.latest else describe_days(filter(None, (first, last)))
        raise InputError(f"Two days are named: {selection.first} by a pin, and {other}.")
    return Request(selection, is_one_day=True, texts=texts)


def day_named(settings: Settings, value: DateLike, selection: Selection) -> dt.date:
    """A date as it is, and `latest` or a release as the catalog has it."""
    refuse_other_builds(value)
    if not (is_latest(value) or release_named(value)):
        return parse_date(value)
    from crawler.request.days import last_nightly_of, latest_day

    if release := release_named(value):
        return last_nightly_of(settings, release)
    variants = tuple(variant for variant in selection.variants if variant != AUTO)
    return latest_day(settings, selection._replace(variants=variants))


def refuse_other_builds(*values: DateLike | None) -> None:
    """Or the version would be read as a release or a day of PyTorch's, which is another build."""
    for value in values:
        if isinstance(value, str) and ("+" in value or "%2" in value):
            from crawler.manifests.other_builds import other_builds_in

            for build in other_builds_in(value.strip("'\" "), KNOWN_NIGHTLIES):
                if build.maker != SOURCE:  # The index has a few undated builds that look like one.
                    raise InputError(f"{build} Name a day, or a release such as 2.9, instead.")


def classify_arguments(named: RawArguments) -> tuple[RawArguments, list[str]]:
    """Each word under the option that it stands for, and the pins apart."""
    refuse_other_builds(*named.what, named.date, named.start, named.end)
    words = {
        word: "pin"
        if is_pin(word) and not release_named(word)
        else "day"
        if is_day(word)
        else "package"
        for word in named.what
    }
    days = [word for word in words if words[word] == "day"]
    dates = list(dict.fromkeys((*days, *([] if named.date is None else [named.date]))))
    if len(dates) > 1:
        raise InputError(
            f"Two days are named: {' and '.join(map(str, dates))}. A range takes --from."
        )
    date = next(iter(dates), None)
    packages = [word for word in words if words[word] == "package"]
    named = named._replace(
        what=(),
        date=None if is_latest(date) else date,
        latest=named.latest or is_latest(date),
        package=[*packages, *parse_several(named.package, parse_package)],
    )
    return named, [word for word in words if words[word] == "pin"]


def release_named(value: DateLike | None) -> str | None:
    """`2.9` for `2.9`, `2.9.0`, `v2.9.1` and `2.9.0+cu128`."""
    match = _RELEASE.fullmatch(tidy_value(value)) if isinstance(value, str) else None
    return match[1] if match else None


def is_latest(value: DateLike | None) -> bool:
    return isinstance(value, str) and tidy_value(value) == "latest"


def is_day(word: str) -> bool:
    starts_like_one = re.match(r"v?[0-9]+[-/._]|[0-9]{8}$|dev[._-]?[0-9]", text := tidy_value(word))
    return bool(starts_like_one or release_named(word)) or text in ("today", "yesterday", "latest")


def is_pin(word: str) -> bool:
    """A requirement, a file name, a URL, or a name and its version."""
    return re.search(r"[=<>~@]|\.whl\b|[a-zA-Z][ -]v?[0-9]+\.[0-9]", word) is not None


def variant_in(value: DateLike | None) -> str | None:
    """The variant of a version, or of a wheel's name, that was given as a day."""
    local = (
        re.search(r"(?:\+|%2b)([a-z0-9.]+)", tidy_value(value)) if isinstance(value, str) else None
    )
    return variant_named_by(local[1]) if local else None
