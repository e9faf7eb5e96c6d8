"""Parse a requirement, and the lines of a requirements file, as pip does."""

from __future__ import annotations

import datetime as dt
import optparse
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple, NoReturn
from urllib.parse import urlsplit
from urllib.request import url2pathname

import packaging.requirements
from packaging.requirements import InvalidRequirement
from packaging.version import InvalidVersion, Version

from crawler.manifests.wheel_urls import parse_wheel_urls
from crawler.model.names import WheelPath, exact_version, local_version, normalize_name
from crawler.model.requirements import Requirement
from crawler.model.urls import LinkScope
from crawler.model.variants import variant_named_by, variant_of

VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
INDEX_OPTIONS = ("--index-url", "--extra-index-url", "--find-links")
REQUIREMENT_OPTIONS = ("--hash", "--config-settings", "--global-option", "--install-option")
_WITH_VALUE = (
    *("-i --pypi-url --index-url", "--extra-index-url", "-f --find-links", "--trusted-host"),
    *("-r --requirement", "-c --constraint", "-e --editable", "--use-feature"),
    *("--no-binary", "--only-binary", "--all-releases", "--only-final"),
    *("--hash", "-C --config-settings", "--global-option", "--install-option"),
)
_FLAGS = ("--no-index", "--prefer-binary", "--pre", "--require-hashes", "--no-require-hashes")


class ParsedRequirement(NamedTuple):
    """A requirement as a file or a pasted text gives it, before its marker is evaluated."""

    name: str  # Normalized.
    specifier: str = ""  # For a wheel's URL, `==` and the wheel's version.
    marker: str = ""
    url: str | None = None
    variant: str | None = None
    wheel: WheelPath | None = None  # That the URL names.
    group: str = ""  # The key and name of an extra or a dependency group, as a uv source has them.

    @property
    def bare(self) -> Requirement:
        """The requirement without its marker and URL."""
        return Requirement(self.name, self.specifier)

    @property
    def version(self) -> str | None:
        return self.bare.version

    @property
    def day(self) -> dt.date | None:
        return self.bare.day


def parse_requirement(line: str) -> ParsedRequirement | None:
    """Parse a requirement, or a wheel's bare URL. Return None for anything else."""
    if bare := re.fullmatch(r"(https?://\S+\.whl(?:#\S*?)?)(?:\s*;\s*(.*))?", line):
        return _from_url(bare[1], bare[2] or "")
    try:
        wanted = packaging.requirements.Requirement(line)
    # An older packaging lets a SyntaxError out of a bad string in a marker.
    except (InvalidRequirement, RecursionError, SyntaxError):
        return None
    name, marker = normalize_name(wanted.name), str(wanted.marker or "")
    if wanted.url:
        return _from_url(wanted.url, marker) or ParsedRequirement(name, "", marker, wanted.url)
    specifier = _canonical(str(wanted.specifier))
    variant = variant_named_by(local_version(exact_version(specifier) or ""))
    return ParsedRequirement(name, specifier, marker, variant=variant)


def _from_url(url: str, marker: str) -> ParsedRequirement | None:
    for wheel in parse_wheel_urls(url, LinkScope()).wheels:
        return requirement_of_wheel(wheel)._replace(marker=marker, url=url)
    return None


def _canonical(specifier: str) -> str:
    with suppress(InvalidVersion):
        version = Version(exact_version(specifier) or "")
        return f"=={version}"
    return specifier


def requirement_of_wheel(wheel: WheelPath) -> ParsedRequirement:
    variant = variant_of(wheel.folder) or variant_named_by(local_version(wheel.version))
    return ParsedRequirement(wheel.package, f"=={wheel.version}", variant=variant, wheel=wheel)


class Option(NamedTuple):
    name: str  # In its long form.
    value: str | None = None


class ParsedLine(NamedTuple):
    """The requirement and the options of one line.

    A line with an option that pip rejects is all `requirement`.
    """

    requirement: str
    options: list[Option]

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names and value]


class Include(NamedTuple):
    """A file that `-r` or `-c` names."""

    name: str  # A path, or a URL that is not local.
    is_constraint: bool


class LogicalLine(NamedTuple):
    """One or more lines that backslashes join, and where they stand in the text."""

    text: str  # Without its comment, and with its variables as they are written.
    start: int
    end: int  # After its line end.
    pieces: tuple[range, ...]  # Where the characters stand, from the first of `text` on.

    @property
    def parsed(self) -> ParsedLine:
        return parse_line(expand_variables(self.text))

    def include(self, folder: str) -> Include | None:
        """Return the file that the line includes. pip reads only the first, and nothing else."""
        parsed = self.parsed
        if parsed.requirement or parsed.values("--editable"):
            return None
        required = parsed.values("--requirement")
        for name in required or parsed.values("--constraint"):
            return Include(local_name(name, folder), not required)
        return None

    def replaced(self, source: str, start: int, end: int, new: str) -> str:
        """Return its part of `source`, with `new` for `text[start:end]`, keeping its comment."""
        old = [place for piece in self.pieces for place in piece][start:end]
        changes = {**dict.fromkeys(old, ""), old[0]: new}
        return "".join(changes.get(place, source[place]) for place in range(self.start, self.end))


def logical_lines(text: str) -> Iterator[LogicalLine]:
    """Yield every line, so that they add up to the text. Comments and blanks have no `text`."""
    start = end = 0
    pieces: list[range] = []
    for line in text.splitlines(keepends=True):
        [content] = line.splitlines()
        first, end = end, end + len(line)
        is_comment = content.lstrip().startswith("#")
        continues = content.endswith("\\") and not is_comment
        if continues:
            first += len(content) - len(content.lstrip("\\"))
            content = content.strip("\\")
        if not is_comment:
            pieces.append(range(first, first + len(content)))
        if not continues or end == len(text):
            yield _joined(text, start, end, pieces)
            start, pieces = end, []


def _joined(text: str, start: int, end: int, pieces: list[range]) -> LogicalLine:
    whole = "".join(text[piece.start : piece.stop] for piece in pieces)
    indent = len(whole) - len(whole.lstrip())
    for number, piece in enumerate(pieces):
        pieces[number], indent = piece[indent:], max(0, indent - len(piece))
    content, *_ = re.split(r"(?:^|\s)#", whole, maxsplit=1)
    return LogicalLine(content.strip(), start, end, tuple(pieces))


def expand_variables(text: str) -> str:
    """Fill in each `${NAME}`. One that is unset or empty stays as it is."""
    return VARIABLE.sub(lambda match: os.environ.get(match[1]) or match[0], text)


def local_name(name: str, folder: str) -> str:
    """Turn an included file's name into a path, unless it is a remote URL."""
    if name.lower().startswith("file:"):
        return url2pathname(urlsplit(name).path)
    return name if is_remote(name) else os.path.join(folder, name)


def is_remote(name: str) -> bool:
    return name.lower().startswith(("http:", "https:"))


def parse_line(text: str) -> ParsedLine:
    """Split a line at the first word with a dash, and parse the options as a shell quotes them."""
    if not (dash := re.search("(?:^| )-", text)):
        return ParsedLine(text, [])
    try:
        found, _ = _parser().parse_args(
            shlex.split(text[dash.start() :]), optparse.Values({"options": []})
        )
    except ValueError:
        return ParsedLine(text, [])
    return ParsedLine(text[: dash.start()].strip(), found.options)


class _Parser(optparse.OptionParser):
    def error(self, msg: str) -> NoReturn:
        raise ValueError(msg)


@cache
def _parser() -> _Parser:
    """Build the option parser. pip uses optparse too, so abbreviations mean the same."""

    def note(_: object, __: str, value: str | None, parser: _Parser, name: str) -> None:
        assert parser.values is not None
        parser.values.options.append(Option(name, value))

    parser = _Parser(add_help_option=False)
    for spellings in (*_WITH_VALUE, *_FLAGS):
        names = spellings.split()
        kind = None if spellings in _FLAGS else "string"
        parser.add_option(
            *names, action="callback", type=kind, callback=note, callback_args=(names[-1],)
        )
    return parser
