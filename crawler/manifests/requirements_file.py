"""Read a requirements file, with the files that it includes, as lines to give an installer."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from crawler.catalog.index import index_of
from crawler.catalog.reader import Reader
from crawler.manifests.pin_block import NightlyIndex, is_library_page, without_block
from crawler.manifests.requirements import (
    INDEX_OPTIONS,
    REQUIREMENT_OPTIONS,
    VARIABLE,
    Option,
    ParsedRequirement,
    expand_variables,
    is_remote,
    local_name,
    logical_lines,
    parse_line,
    parse_requirement,
)
from crawler.manifests.user_text import read_user_text
from crawler.model import log
from crawler.model.errors import InputError
from crawler.model.names import normalize_name
from crawler.model.packages import KNOWN_NIGHTLIES
from crawler.model.settings import Settings
from crawler.model.text import redact

MAX_INCLUDED_FILES = 100
_PATH_OR_URL = re.compile(r"[./~$]\S*|[\w+.-]+://\S+|[A-Za-z]:\\.*|[\w./\\+-]+\.(whl|zip|tar\.gz)")
# pip looks for it in the first two lines.
_CODING = re.compile(r"(?:.*\n)??#.*?coding[:=]\s*([-\w.]+)")
MAX_PIN_FILE_BYTES = 4 * 2**20


class RequirementLine(NamedTuple):
    """One requirement or one option, in a form that pip and uv both read from another file."""

    text: str  # A variable in a URL is left for the installer, as it may hold a password.
    source: str
    is_constraint: bool = False

    @property
    def requirement(self) -> ParsedRequirement | None:
        requirement = parse_line(expand_variables(self.text)).requirement
        if wheel := re.search(r"(?:^|[\\/])([\w.]+)-(\d[^-]*)-[\w.-]+\.whl$", requirement):
            return parse_requirement(requirement) or parse_requirement(
                f"{normalize_name(wheel[1])}=={wheel[2]}"
            )
        return parse_requirement(requirement)


class FileContents(NamedTuple):
    """The lines of a requirements file and of all that it includes."""

    lines: list[RequirementLine]
    files: list[str]  # All that were read.
    texts: dict[tuple[str, bool], str]  # By a file's name, and whether it gives constraints.


def nightly_index(settings: Settings) -> NightlyIndex:
    with Reader(settings.db) as reader:
        packages = {*KNOWN_NIGHTLIES, *reader.dated_packages()}
        return NightlyIndex(packages, index_of(reader, settings).root)


def is_requirements(text: str) -> bool:
    """Tell whether every line is a requirement or an option, unlike a report's or a script's."""
    return all(_is_requirement(line.text) for line in logical_lines(text) if line.text)


def stray_line(text: str) -> str | None:
    """Return the first line that is no requirement, in a text that mostly has them."""
    lines = [line.text for line in logical_lines(text) if line.text]
    strays = [line for line in lines if not _is_requirement(line)]
    return strays[0] if strays and 2 * len(strays) <= len(lines) else None


def _is_requirement(line: str) -> bool:
    line = expand_variables(line)
    requirement = parse_line(line).requirement
    place = re.sub(r"(\[[\w, -]*])?\s*(;.*)?$", "", requirement, count=1)
    is_place = _PATH_OR_URL.fullmatch(place) or ("/" in place and os.path.exists(place))
    # The installer says best what is wrong with an option, or with a variable that is not set.
    named = VARIABLE.sub("0", requirement.partition(" --")[0])
    return bool(re.match("--?[a-z]", line) or parse_requirement(named) or is_place)


def read_requirements(
    name: str,
    text: str | None = None,
    *,
    constraints: bool = False,
    settings: Settings | None = None,
) -> FileContents:
    """Read a file and all that it includes, less PyTorch's indexes and what `pin` added.

    With `settings`, the catalog's own index is left out too, and the user is told of each.
    """
    reader = _Reader(settings)
    lines = list(reader.lines(name, text, constraints))
    files = sorted({os.path.realpath(name) for name, _ in reader.texts})
    return FileContents(lines, files, reader.texts)


class _Reader:
    def __init__(self, settings: Settings | None) -> None:
        self._settings = settings
        self._index = nightly_index(settings) if settings else NightlyIndex()
        self._seen: set[tuple[str, bool]] = set()
        self.texts: dict[tuple[str, bool], str] = {}

    def lines(self, name: str, text: str | None, constraints: bool) -> Iterator[RequirementLine]:
        if is_remote(name := local_name(name, "")):
            yield RequirementLine(
                f"{'-c' if constraints else '-r'} {name}", redact(name), constraints
            )
            return
        text = read_user_text(name, MAX_PIN_FILE_BYTES).text if text is None else text
        if (key := (os.path.realpath(name), constraints)) in self._seen:
            return
        self._seen.add(key)
        if len(self._seen) > MAX_INCLUDED_FILES:
            raise InputError(f"{name} is past the limit of {MAX_INCLUDED_FILES} included files")
        self.texts[name, constraints] = text
        folder, source = os.path.dirname(name), "standard input" if name == "-" else name
        for line in logical_lines(without_block(text, self._index)[0]):
            if (include := line.include(folder)) and is_remote(include.name):
                flag = "-c" if include.is_constraint else "-r"
                [option, *_] = parse_line(line.text).options or [Option(flag, include.name)]
                yield RequirementLine(f"{flag} {option.value}", source, include.is_constraint)
            elif include:
                yield from self.lines(include.name, None, include.is_constraint)
            elif line.text:
                for own in self._portable_lines(
                    _as_declared(line.text, text, source), folder, source
                ):
                    # That option is about the whole install, wherever it stands.
                    yield RequirementLine(own, source, constraints and own != "--require-hashes")

    def _portable_lines(self, text: str, folder: str, source: str) -> Iterator[str]:
        """Rewrite a line for another file. uv reads one option a line, and no abbreviations."""
        # Only pip would expand a variable that holds whole options.
        text = re.sub(rf"(?<!\S){VARIABLE.pattern}", _options_in, text)
        written, meant = parse_line(text), parse_line(expand_variables(text))
        if [one.name for one in written.options] != [one.name for one in meant.options]:
            written = meant
        pairs = list(zip(written.options, meant.options, strict=True))
        own = [_spelled(one, "=") for one, _ in pairs if one.name in REQUIREMENT_OPTIONS]
        if meant.requirement:
            has_url = "://" in meant.requirement
            yield " ".join((written.requirement if has_url else meant.requirement, *own))
        elif editable := [pair for pair in pairs if pair[0].name == "--editable"]:
            yield " ".join((_spelled(_chosen(*editable[0])._replace(name="-e")), *own))
        else:
            links = [pair for pair in pairs if pair[0].name == "--find-links"]
            for pair in pairs:
                if pair not in links[1:] or pair == links[0]:  # pip reads only the first of a line.
                    yield from self._option(*pair, folder, source)

    def _option(self, written: Option, meant: Option, folder: str, source: str) -> Iterator[str]:
        name, value = meant.name, meant.value or ""
        if name in INDEX_OPTIONS and self._index.serves(value):
            # What else that index has would hide the public packages.
            if self._settings and not is_library_page(value):
                log.info(
                    f"Left out {_spelled(written)}, from {source}:"
                    " the nightlies are installed from their own URLs."
                )
        elif name == "--find-links" and os.path.exists(place := Path(folder, value)):
            yield f"--find-links {place.absolute().as_uri()}"  # It is relative to its own file.
        elif name not in REQUIREMENT_OPTIONS:
            yield _spelled(_chosen(written, meant))


def _options_in(variable: re.Match[str]) -> str:
    value = expand_variables(variable[0])
    return value if value.startswith("-") else variable[0]


def _chosen(written: Option, meant: Option) -> Option:
    """Keep a URL as it was written, since its variable may hold a password."""
    return written if "://" in (meant.value or "") else meant


def _spelled(option: Option, joiner: str = " ") -> str:
    name, value = option
    if value is None:
        return name
    return name + joiner + (value if re.fullmatch(r"""[^\s'"\\]+""", value) else shlex.quote(value))


def _as_declared(line: str, text: str, source: str) -> str:
    """Decode the line as its file declares, if it has bytes that are not UTF-8."""
    if not re.search("[\udc80-\udcff]", line):
        return line
    declared = _CODING.match(text)
    with suppress(LookupError, UnicodeError):
        return line.encode(errors="surrogateescape").decode(declared[1] if declared else "utf-8")
    raise InputError(f"{source} is not UTF-8, and declares no encoding for {redact(line)[:80]!r}")


def joined_lines(text: str) -> str:
    """Return the text as pip sees it: joined, without comments, and with variables filled in."""
    return "\n".join(expand_variables(line.text) for line in logical_lines(text))
