"""Moving pins to other versions, in a text of either kind, and leaving all else as it is."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from crawler.model.names import normalize_name
from crawler.model.selection import Limit
from crawler.pin_files.entries import Entry


class Move(NamedTuple):
    entry: Entry
    to: Limit | None  # None drops it.
    url: str | None = None


def rewritten(text: str, moves: Iterable[Move]) -> str:
    lines = text.splitlines(keepends=True)
    for move in moves:
        lines = [line if line.lstrip().startswith("#") else _moved(line, move) for line in lines]
    return "".join(lines)


def with_variant(text: str, old: str, new: str) -> str:
    """Point its index URLs at another variant."""
    return re.sub(rf"(?<=/nightly/){re.escape(old)}(?=/?(?:[\s\"']|$))", new, text)


def with_day(text: str, day: dt.date) -> str:
    """In the title that `resolve` gave it."""
    return re.sub(r"(?m)^(# PyTorch nightly of )[\d-]{10}(?=: )", rf"\g<1>{day}", text)


def _moved(line: str, move: Move) -> str:
    entry, to, url = move
    name = "[-_.]+".join(map(re.escape, entry.limit.package.split("-")))
    start = rf"(?<![\w./-])(?P<name>{name})"
    if entry.url and to and url:
        if entry.url not in line:
            return line
        renamed = re.sub(rf"(?i){start}(?=\s*[@=])", lambda m: _spelling(m["name"], to), line)
        return renamed.replace(entry.url, url)
    pin = re.compile(
        rf"(?i){start}(?P<gap>\s*(?:\[[^]]*]\s*)?)(?P<operator>===?\s*)(?P<version>[\w.+!-]+)"
    )
    match = next((m for m in pin.finditer(line) if _is_same(m["version"], entry)), None)
    if not to:
        return _dropped(line, match) if match or (entry.url and entry.url in line) else line
    if not match:
        return line
    specifier = match["operator"] + to.version if to.version else to.specifier
    return (
        line[: match.start()]
        + _spelling(match["name"], to)
        + match["gap"]
        + specifier
        + line[match.end() :]
    )


def _spelling(old: str, to: Limit) -> str:
    return old if normalize_name(old) == to.package else to.package


def _is_same(version: str, entry: Entry) -> bool:
    try:
        return not entry.url and Version(version) == Version(entry.limit.version or "")
    except InvalidVersion:
        return False


def _dropped(line: str, match: re.Match[str] | None) -> str:
    """Commented out, unless it shares its line with others in a TOML array."""
    literal = match and re.compile(r"""(["']).*?(?<!\\)\1,? ?""").match(
        line, max(0, match.start() - 1)
    )
    if (
        literal
        and (rest := line[: literal.start()] + line[literal.end() :]).strip().partition("#")[0]
    ):
        return rest
    indent = len(line) - len(line.lstrip())
    return f"{line[:indent]}# {line[indent:]}"
