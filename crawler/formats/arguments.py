"""What a word on the command line names: a package, a day, a release or a pin."""

import re

from crawler.model.selectors import DateLike, tidy_value
from crawler.model.variants import variant_named_by

_RELEASE = re.compile(
    r"(?:torch ?==? ?)?v?([0-9]{1,2}\.[0-9]{1,2})(?:\.[0-9]{1,2}|\.\*)?(?:\+[\w.]+)?"
)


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
