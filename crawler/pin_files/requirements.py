"""Requirements and constraints files.

Mending adds one block of `name @ URL ; marker` lines. It stands above the user's pins, because pip
takes a URL for a pin only if it has read the URL first.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from itertools import dropwhile

from crawler.formats.mentions import find_mentions, index_variants
from crawler.formats.pins import applies
from crawler.model.errors import InputError
from crawler.model.packages import is_triton
from crawler.model.target import Target, marker_environment
from crawler.pin_files.entries import SIGNATURE, Addition, Entry, Mending, PinOptions, entry_of

MAX_PIN_FILE_BYTES = 4 * 2**20
_END = f"# end of {SIGNATURE}"
_BLOCK = re.compile(
    rf"^# {SIGNATURE}(?P<options>[^\r\n]*)\r?\n.*?^{_END}[ \t]*(?:\r?\n|\Z)", re.M | re.S
)
_LOGICAL_LINE = re.compile(r"(?:[^\r\n]*\\\r?\n)*[^\r\n]*(?:\r\n?|\n|\Z)")
_INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[= ]*(\S.*)")


class RequirementsFile:
    def __init__(self, text: str, nightlies: Collection[str]) -> None:
        block = _BLOCK.search(text)
        self.options = PinOptions.parse(block["options"]) if block else PinOptions()
        self.text = _BLOCK.sub("", text)
        self.entries: list[Entry] = []
        self.includes: list[str] = []
        self.checks_hashes = False
        self._place = len(self.text)
        options = []
        for start, line in _logical_lines(self.text):
            self.checks_hashes |= " --hash" in line or line == "--require-hashes"
            if included := _INCLUDE.fullmatch(line):
                self.includes.append(included[1])
                self._place = min(self._place, start)
            elif line.startswith("-"):
                options.append(line)
            elif entry := entry_in(line):
                self.entries.append(entry)
                name = entry.limit.package
                if name in nightlies or is_triton(name) or entry.limit.day:
                    self._place = min(self._place, start)
            elif find_mentions(line, nightlies):
                raise InputError(f"{line[:80]!r} is not a requirement")

        self.index_variants = index_variants("\n".join(options))

    def entries_for(self, target: Target, group: str) -> list[Entry] | None:
        environment = marker_environment(target.python, target.platform)
        return [entry for entry in self.entries if applies(entry.marker, environment)]

    def mended(self, mending: Mending) -> str:
        if not (mending.additions or mending.find_links):
            return self.text
        lines = [
            f"# {mending.options}",
            *(f"--find-links {page}" for page in mending.find_links),
            *map(self._line, mending.additions),
            _END,
        ]
        ending = "\r\n" if "\r\n" in self.text else "\n"
        block = "".join(line + ending for line in lines)
        # Comments stay with the line that they are about, unless they head the file.
        above = self.text[: self._place].splitlines(keepends=True)
        rest = "".join(
            reversed(list(dropwhile(lambda line: line.startswith("#"), reversed(above))))
        )
        place = len(rest) or self._place
        return self.text[:place] + block + self.text[place:]

    def _line(self, addition: Addition) -> str:
        line = f"{addition.package} @ {addition.url} ; {addition.marker}"
        _, _, digest = addition.url.partition("#sha256=")
        return f"{line} --hash=sha256:{digest}" if self.checks_hashes else line


def own_lines(text: str) -> list[str]:
    """The file's lines as pip reads them, less our block."""
    return [line for _, line in _logical_lines(_BLOCK.sub("", text)) if line]


def entry_in(line: str) -> Entry | None:
    requirement, _, _ = line.partition(" --")
    return entry_of(requirement)


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """As pip reads them: joined at backslashes, and without comments."""
    for match in _LOGICAL_LINE.finditer(text):
        line = re.sub(r"(^|\s)#.*", "", re.sub(r"\\\r?\n", " ", match[0]))
        yield match.start(), " ".join(line.split())
