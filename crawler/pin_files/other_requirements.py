"""What a requirements file asks for besides its nightlies, with the files that it includes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from crawler.formats.user_text import read_user_text
from crawler.model.errors import InputError
from crawler.model.names import normalize_name
from crawler.pin_files.entries import Entry
from crawler.pin_files.requirements import MAX_PIN_FILE_BYTES, entry_in, own_lines

MAX_INCLUDED_FILES = 100
_INCLUDE = re.compile(r"(-r|-c|--requirement|--constraint)[= ]*(\S.*)")
_FIND_LINKS = re.compile(r"(?:-f|--find-links)[= ]*(\S.*)")
# The nightlies come by URL, and what else that index has would hide the public packages.
_PYTORCH_INDEX = re.compile(
    r"(-[if]|--(extra-)?index-url|--find-links)[= ]*\S*(/nightly\b|pytorch\.org/whl)"
)
_PATH_OR_URL = re.compile(r"[./~$]\S*|[\w+.-]+://\S+|[A-Za-z]:\\.*|[\w./\\+-]+\.(whl|zip|tar\.gz)")


class Line(NamedTuple):
    text: str
    source: str
    is_constraint: bool = False

    @property
    def entry(self) -> Entry | None:
        if wheel := re.search(r"(?:^|[\\/])([\w.]+)-(\d[^-]*)-[\w.-]+\.whl$", self.text):
            return entry_in(self.text) or entry_in(f"{normalize_name(wheel[1])}=={wheel[2]}")
        return entry_in(self.text)


def is_requirements(text: str) -> bool:
    """A bug report or a script pins nightlies too, but its other lines are not for installing."""
    return all(map(_is_requirement, own_lines(text)))


def stray_line(text: str) -> str | None:
    """The first line that is no requirement, in a text that mostly has them."""
    lines = own_lines(text)
    strays = [line for line in lines if not _is_requirement(line)]
    return strays[0] if strays and 2 * len(strays) <= len(lines) else None


def _is_requirement(line: str) -> bool:
    place = re.sub(r"(\[[\w, -]*])?\s*(;.*)?$", "", line, count=1)
    is_place = _PATH_OR_URL.fullmatch(place) or ("/" in place and os.path.exists(place))
    return bool(re.match("--?[a-z]", line) or entry_in(line) or is_place)


class Requirements(NamedTuple):
    lines: list[Line]
    files: list[str]  # All that were read.


def read_requirements(
    name: str, text: str | None = None, *, constraints: bool = False
) -> Requirements:
    seen: set[str] = set()
    lines = list(_lines(name, text, constraints, seen))
    return Requirements(lines, sorted(seen))


def _lines(name: str, text: str | None, constraints: bool, seen: set[str]) -> Iterator[Line]:
    if name.startswith("file:"):
        name = url2pathname(urlsplit(name).path)
    if "://" in name:
        yield Line(f"{'-c' if constraints else '-r'} {name}", name, constraints)
        return
    if (real := os.path.realpath(name)) in seen:
        return
    seen.add(real)
    if len(seen) > MAX_INCLUDED_FILES:
        raise InputError(f"{name} is past the limit of {MAX_INCLUDED_FILES} included files")
    folder = os.path.dirname(name)
    for line in own_lines(read_user_text(name, MAX_PIN_FILE_BYTES).text if text is None else text):
        if included := _INCLUDE.fullmatch(line):
            flag, other = included[1], included[2].strip("'\"")
            other = other if "://" in other else os.path.join(folder, other)
            yield from _lines(other, None, constraints or flag in ("-c", "--constraint"), seen)
        elif not _PYTORCH_INDEX.match(line):
            yield Line(
                _anchored(line, folder), "standard input" if name == "-" else name, constraints
            )


def _anchored(line: str, folder: str) -> str:
    """The line moves to another file, and a relative `--find-links` is relative to its own."""
    if links := _FIND_LINKS.fullmatch(line):
        place = Path(folder, links[1].strip("'\""))
        if os.path.exists(place):
            return f"--find-links {place.absolute().as_uri()}"
    return line
