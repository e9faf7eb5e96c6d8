"""Commit hashes, as the nightly branch and torch's own version.py give them."""

from __future__ import annotations

import datetime as dt
import re
from typing import NamedTuple


class Cut(NamedTuple):
    """One commit of the nightly branch."""

    day: dt.date
    nightly: str
    main: str


def is_hash(text: object) -> bool:
    return isinstance(text, str) and re.fullmatch(r"[0-9a-f]{7,64}", text) is not None


def parse_cut(commit: str, title: str) -> Cut | None:
    match = re.match(r"([0-9]{4}-[0-9]{2}-[0-9]{2}) nightly release \(([0-9a-f]{7,64})\)", title)
    try:
        return Cut(dt.date.fromisoformat(match[1]), commit, match[2]) if match else None
    except ValueError:
        return None


def version_field(source: str, name: str) -> str | None:
    """Read a string constant of torch/version.py, without running it."""
    match = re.search(rf"""^{name}\b[^=\n]{{0,40}}= ?['"]([\w.+!-]{{1,100}})['"]""", source, re.M)
    return match[1] if match else None


def git_version(source: str) -> str | None:
    """Return the commit in torch/version.py, or None if it has none or says `Unknown`."""
    commit = version_field(source, "git_version")
    return commit if is_hash(commit) else None
