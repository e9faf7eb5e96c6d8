"""Dates, packages, variants, Pythons and platforms, as people type them."""

import datetime as dt
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from crawler.errors import InputError
from crawler.formats.days import Span
from crawler.formats.names import normalize_name, variant_spellings
from crawler.formats.tags import Platform, Python, platform_of_tag
from crawler.model import ONE_DAY, STATES, State, utc_today

T = TypeVar("T")
DateLike = str | dt.date
Several = str | Iterable[str] | None

EARLIEST_DAY = dt.date(2000, 1, 1)
LATEST_DAY = dt.date(2099, 12, 31)
_MAX_VALUE_LENGTH = 300
# What word processors and chat clients turn hyphens and spaces into.
_TYPOGRAPHY = {**dict.fromkeys((*range(0x2010, 0x2015), 0x2212), "-"), 0xA0: " ", 0xFEFF: ""}

_SYSTEMS = {
    "linux": "linux",
    **dict.fromkeys(("windows", "win"), "windows"),
    **dict.fromkeys(("macos", "macosx", "mac", "osx", "darwin"), "macos"),
}
_INTEL = ("x86_64", "amd64", "x64", "64")
_ARM = ("aarch64", "arm64")
_PROCESSORS = {
    "linux": {
        **dict.fromkeys(_INTEL, "x86_64"),
        **dict.fromkeys(_ARM, "aarch64"),
        **{name: name for name in ("s390x", "ppc64le", "ppc64", "riscv64", "i686", "armv7l")},
    },
    "windows": {**dict.fromkeys(_INTEL, "amd64"), **dict.fromkeys(_ARM, "arm64"), "x86": "x86"},
    "macos": {
        **dict.fromkeys(_INTEL, "x86_64"),
        **dict.fromkeys(_ARM, "arm64"),
        "universal2": "universal2",
    },
}


class Selection(NamedTuple):
    """Which wheels are meant. An empty field means any."""

    first: dt.date | None = None
    last: dt.date | None = None
    packages: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    pythons: tuple[Python, ...] = ()
    platforms: tuple[Platform, ...] = ()
    states: tuple[State, ...] = ()

    @property
    def folders(self) -> tuple[str, ...]:
        """Every spelling that the selected variants' folders may have."""
        return tuple(name for variant in self.variants for name in variant_spellings(variant))

    def accepts_variant(self, variant: str | None) -> bool:
        return not self.variants or variant is None or variant in self.folders

    def accepts_tags(self, python: str, abi: str, platform: str) -> bool:
        return (not self.pythons or any(p.rank(python, abi) for p in self.pythons)) and (
            not self.platforms or any(p.rank(platform) for p in self.platforms)
        )

    def as_options(self) -> str:
        """The command-line options that select the same wheels, states aside."""
        single = self.first is not None and self.first == self.last
        days = [("date", self.first)] if single else [("from", self.first), ("to", self.last)]
        lists = zip(("package", "variant", "python", "platform"), self[2:6], strict=True)
        options = [*days, *((name, ",".join(map(str, values))) for name, values in lists)]
        return " ".join(f"--{name} {value}" for name, value in options if value)


def _as_text(value: object) -> str:
    if not isinstance(value, str):  # As a number, 3.10 would be 3.1.
        raise InputError(f"{value!r} must be given as text")
    return value


def _tidy(text: str) -> str:
    if len(_as_text(text)) > _MAX_VALUE_LENGTH:
        raise InputError(f"{text[:40]!r}... is longer than {_MAX_VALUE_LENGTH} characters")
    return text.translate(_TYPOGRAPHY).strip().strip("'\"").strip().lower()


def parse_date(value: DateLike) -> dt.date:
    if isinstance(value, dt.date):
        return parse_date(f"{value.year:04}-{value.month}-{value.day}")
    text = _tidy(value)
    if text in ("today", "yesterday"):
        return utc_today() - (text == "yesterday") * ONE_DAY
    match = (
        re.fullmatch(r"(\d{4})[-/._](\d\d?)[-/._](\d\d?)(?:\+[\w.]+)?", text)
        or re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text)
        or re.search(r"(?:^|\.)dev(\d{4})(\d\d)(\d\d)(?!\d)", text)
    )
    if not match:
        year_last = re.fullmatch(r"\d\d?[-/.]\d\d?[-/.]\d{2,4}", text)
        problem = "is ambiguous" if year_last else "is not a date"
        raise InputError(f"{value!r} {problem}: write the year first, as in 2023-06-01")
    try:
        day = dt.date(*map(int, match.groups()))
    except ValueError as error:
        raise InputError(f"{value!r} is not a date: {error}") from None
    if not EARLIEST_DAY <= day <= LATEST_DAY:
        raise InputError(f"{value!r} is outside the years {EARLIEST_DAY.year} to {LATEST_DAY.year}")
    return day


def parse_days(
    date: DateLike | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    last: int | None = None,
) -> tuple[dt.date | None, dt.date | None]:
    """The first and last day, both included, of one of the three ways to name days."""
    if (date is not None) + (start is not None or end is not None) + (last is not None) > 1:
        raise InputError("give only one of --date, --from with --to, and --last")
    if last is not None:
        return last_days(last)
    if date is not None:
        start = end = date
    if start is not None and end is not None:
        return parse_span(start, end)
    return None if start is None else parse_date(start), None if end is None else parse_date(end)


def parse_span(start: DateLike, end: DateLike) -> Span:
    first, last = parse_date(start), parse_date(end)
    if first > last:
        raise InputError(f"the range starts on {first}, after its end on {last}")
    return first, last


def last_days(number: int) -> Span:
    today = utc_today()
    most = (today - EARLIEST_DAY).days
    if not isinstance(number, int) or not 1 <= number <= most:
        raise InputError(f"--last takes 1 to {most} days, not {number!r}")
    return today - number * ONE_DAY, today - ONE_DAY


def parse_package(value: str) -> str:
    text = _tidy(value)
    if not re.fullmatch(r"[a-z0-9](?:[a-z0-9._-]*[a-z0-9])?", text):
        raise InputError(f"{value!r} is not a package name")
    return normalize_name(text)


def parse_variant(value: str) -> str:
    text = _tidy(value).strip("+/")
    cuda = r"(?:cuda|cu)?[ _-]?"
    if match := re.fullmatch(rf"{cuda}([789]|[1-9][0-9])\.([0-9])(?:\.[0-9]+)?", text):
        return f"cu{match[1]}{match[2]}"
    if match := re.fullmatch(rf"{cuda}([0-9]{{3}}|[789][0-9])", text):
        return f"cu{match[1]}"
    if match := re.fullmatch(r"rocm[ _-]?([0-9]+(?:\.[0-9]+)+)", text):
        return f"rocm{match[1]}"
    if re.fullmatch(r"[a-z][a-z0-9._-]*", text) and not re.fullmatch(r"(cuda|cu)\d{0,2}", text):
        return text
    raise InputError(f"{value!r} is not a variant: try cu121, 12.1, cpu, rocm6.4 or xpu")


def parse_python(value: str) -> Python:
    match = re.fullmatch(
        r"(?:cpython|python|cp|py)?[ -]?([23])\.?([0-9]{1,2})(?:\.([0-9]{1,3}))?(t|mu?)?",
        _tidy(value),
    )
    if not match:
        raise InputError(f"{value!r} is not a Python version: try 3.11, cp311 or 3.13t")
    return Python(int(match[1]), int(match[2]), match[4] == "t", int(match[3] or 0))


def parse_platform(value: str) -> Platform:
    text = re.sub(r"[- /]", "_", _tidy(value))
    head, _, rest = text.partition("_")
    if head in _SYSTEMS and not rest:
        return Platform(_SYSTEMS[head])
    platform = platform_of_tag(text) or Platform(_SYSTEMS.get(head, ""), rest)
    if processor := _PROCESSORS.get(platform.system, {}).get(platform.processor):
        return platform._replace(processor=processor)
    raise InputError(
        f"{value!r} is not a platform: try linux, windows, macos, linux_aarch64"
        " or manylinux_2_28_x86_64"
    )


def parse_state(value: str) -> State:
    for state in STATES:
        if state == _tidy(value):
            return state
    raise InputError(f"{value!r} is not a state: choose from {', '.join(STATES)}")


def parse_duration(value: str) -> dt.timedelta:
    units = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
    match = re.fullmatch(
        r"([0-9]{1,7}(?:\.[0-9]+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)",
        _tidy(value),
    )
    if not match:
        raise InputError(f"{value!r} is not a duration: try 90m, 12h or 2d")
    return dt.timedelta(**{units[match[2][0]]: float(match[1])})


def parse_several(values: Several, parse: Callable[[str], T]) -> tuple[T, ...]:
    """Repeated or comma-separated values, each once, in the order given."""
    is_several = isinstance(values, Iterable) and not isinstance(values, str)
    texts = [] if values is None else list(map(_as_text, values if is_several else [values]))
    # A stray comma is forgiven; an empty value, usually an unset variable, is not.
    parts = (p for text in texts for p in [p for p in text.split(",") if p.strip()] or [text])
    return tuple(dict.fromkeys(map(parse, parts)))


def parse_selection(
    *,
    date: DateLike | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    last: int | None = None,
    package: Several = None,
    variant: Several = None,
    python: Several = None,
    platform: Several = None,
    state: Several = None,
) -> Selection:
    return Selection(
        *parse_days(date, start, end, last),
        parse_several(package, parse_package),
        parse_several(variant, parse_variant),
        parse_several(python, parse_python),
        parse_several(platform, parse_platform),
        parse_several(state, parse_state),
    )
