"""Moving one requirement or index URL to another day, whichever kind of file holds it."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable
from typing import NamedTuple

from crawler.manifests.entries import Entry, Moves, NightlyIndex
from crawler.manifests.requirement_lines import VARIABLE, expand_variables
from crawler.model.errors import InputError
from crawler.model.names import normalize_name
from crawler.model.selection import Limit
from crawler.model.text import redact

# These only find the parts of a requirement that `packaging` has parsed.
_NAME = r"\s*(?P<name>[\w.-]+)\s*(?:\[[^]]*]\s*)?"
_PINNED = re.compile(rf"{_NAME}\(?\s*(?P<operator>===?\s*)(?P<version>[^\s,;)]+)")
_LOCATED = re.compile(rf"(?:{_NAME}@)?\s*(?P<url>\S+?)(?=;?(?:\s|$))")


class Replacement(NamedTuple):
    start: int
    end: int
    text: str


def moving(requirement: str, entry: Entry, to: Limit, url: str | None) -> Replacement:
    """The smallest change to the requirement's text that pins `to`."""
    parts = (_LOCATED if entry.url else _PINNED).match(requirement)
    if not parts:
        raise _cannot_move(requirement, to)
    if entry.url:
        start, new = parts.start("url"), url or entry.url
    elif to.version:
        start, new = parts.start("version"), to.version
    else:
        start, new = parts.start("operator"), to.specifier
    for variable in VARIABLE.finditer(requirement[start : parts.end()]):
        before, value, after = new.rpartition(expand_variables(variable[0]))
        if not value:
            raise _cannot_move(requirement, to)
        new = before + variable[0] + after
    if parts["name"] and normalize_name(parts["name"]) != to.package:
        new = to.package + requirement[parts.end("name") : start] + new
        start = parts.start("name")
    return Replacement(start, parts.end(), new)


def _cannot_move(requirement: str, to: Limit) -> InputError:
    variables = " and ".join(dict.fromkeys(match[0] for match in VARIABLE.finditer(requirement)))
    why = f", as {variables} is set outside the file" if variables else ""
    return InputError(f"{redact(requirement)[:200]!r} cannot be rewritten{why}. It must pin {to}")


def moved_index(url: str, moves: Moves, index: NightlyIndex) -> str:
    """The URL of the new variant's folder, if it is that of the old one's."""
    for old, new in moves.variants.items() if index.serves(url) else ():
        url = re.sub(rf"(?<=/){re.escape(old)}(?=/|$)", new, url)
    return url


def with_day(text: str, day: dt.date) -> str:
    """The text with that day in the title that `resolve` gave it."""
    return re.sub(r"(?<![^\r\n])(# PyTorch nightly of )[\d-]{10}(?=: )", rf"\g<1>{day}", text)


def check_moved(before: Iterable[Entry], after: Iterable[Entry], moves: Moves) -> None:
    """Raise unless the entries that were read back are the old ones, moved."""
    wanted = set()
    for entry in before:
        to, url = moves.of(entry) or (entry.limit, entry.url)
        if to:
            wanted.add((to.package, url or _bounds(to)))
    found = {(entry.limit.package, entry.url or _bounds(entry.limit)) for entry in after}
    if wrong := sorted({package for package, _ in wanted ^ found}):
        raise InputError(f"its pin of {' and '.join(wrong)} cannot be rewritten. Move that by hand")


def _bounds(limit: Limit) -> frozenset[str]:
    return frozenset([limit.version] if limit.version else limit.specifier.split(","))
