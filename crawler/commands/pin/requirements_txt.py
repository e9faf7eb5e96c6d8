"""Edit a requirements file or a constraints file.

Mending adds one block of `name @ URL ; marker` lines. It stands above the user's pins, because pip
takes a URL for a pin only if it has read the URL first.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from crawler.commands.pin.pin_file import AddedUrl, Moves, PinOptions, TargetUrls, urls_to_add
from crawler.commands.pin.rewrite_pins import (
    check_moved,
    moved_index,
    replacement_for,
    with_title_day,
)
from crawler.manifests.mentions import find_mentions, index_variants
from crawler.manifests.pin_block import BLOCK_END, NightlyIndex, without_block
from crawler.manifests.requirements import (
    INDEX_OPTIONS,
    VARIABLE,
    Include,
    LogicalLine,
    ParsedRequirement,
    logical_lines,
    parse_requirement,
)
from crawler.model.errors import InputError
from crawler.model.metadata import applies
from crawler.model.names import normalize_name
from crawler.model.packages import is_triton
from crawler.model.target import Target, marker_environment
from crawler.model.text import redact


class RequirementsFile:
    """The `PinFile` for pip's format."""

    def __init__(self, text: str, index: NightlyIndex) -> None:
        self._index = index
        self.text, heading = without_block(text, index)
        self.options = PinOptions.parse(heading)
        self._lines = list(logical_lines(self.text))
        parsed = {line: line.parsed for line in self._lines if line.text}
        self._by_line = {
            line: req for line in parsed if (req := self._parse(parsed[line].requirement))
        }
        self.requirements = list(self._by_line.values())
        options = [option.name for one in parsed.values() for option in one.options]
        self.checks_hashes = "--hash" in options or "--require-hashes" in options
        urls = (url for one in parsed.values() for url in one.values(*INDEX_OPTIONS))
        self.index_variants = index_variants("\n".join(urls))

    def _parse(self, requirement: str) -> ParsedRequirement | None:
        if not requirement or (req := parse_requirement(requirement)):
            return req if requirement else None
        shown, name = redact(requirement)[:80], re.split(r"[^\w.-]", requirement)[0]
        if (unset := VARIABLE.search(requirement)) and normalize_name(name) in self._index.packages:
            raise InputError(f"{shown!r} needs {unset[0]}, which is not set")
        if find_mentions(requirement, self._index.packages):
            raise InputError(f"{shown!r} is not a requirement")
        return None

    def includes(self, folder: str) -> list[Include]:
        return list(filter(None, (line.include(folder) for line in self._lines)))

    def requirements_for(self, target: Target, group: str) -> list[ParsedRequirement] | None:
        environment = marker_environment(target.python, target.platform)
        return [req for req in self.requirements if applies(req.marker, environment)]

    def moved(self, moves: Moves) -> RequirementsFile:
        text = "".join(self._moved_line(line, moves) for line in self._lines)
        file = RequirementsFile(with_title_day(text, moves.day), self._index)
        check_moved(self.requirements, file.requirements, moves)
        file.options = self.options
        return file

    def _moved_line(self, line: LogicalLine, moves: Moves) -> str:
        source = self.text[line.start : line.end]
        if move := moves.of(self._by_line.get(line)):
            if not move.to:
                return "".join(f"# {part}" for part in source.splitlines(keepends=True))
            return line.replaced(
                self.text, *replacement_for(line.text, self._by_line[line], move.to, move.url)
            )
        for url in line.parsed.values(*INDEX_OPTIONS):
            source = source.replace(url, moved_index(url, moves, self._index))
        return source

    def mended(self, sets: Sequence[TargetUrls], options: PinOptions) -> str:
        pages = dict.fromkeys(page for one in sets for page in one.find_links)
        added = [f"--find-links {page}" for page in pages]
        added += map(self._line, urls_to_add(self, sets))
        if not added:
            return self.text
        ending = next((end for end in ("\r\n", "\n", "\r") if end in self.text), "\n")
        block = "".join(line + ending for line in (f"# {options}", *added, BLOCK_END))
        place = self._place_for_block()
        text = self.text[:place] + block + self.text[place:]
        read = {line.text for line in logical_lines(text)}
        if without_block(text, self._index)[0] != self.text or not read.issuperset(added):
            raise InputError("the URLs that it needs would not be read back as they were written")
        return text

    def _place_for_block(self) -> int:
        """Return the offset above the first nightly or include, and above the comments on it.

        Comments that head the file stay at its top.
        """
        comments_start = None
        for line in self._lines:
            if line.include("") or self._may_get_url(self._by_line.get(line)):
                return comments_start or line.start
            if not self.text.startswith("#", line.start):
                comments_start = None
            elif comments_start is None:
                comments_start = line.start
        return 0

    def _may_get_url(self, req: ParsedRequirement | None) -> bool:
        name = req.name if req else ""
        return bool(req and (name in self._index.packages or is_triton(name) or req.day))

    def _line(self, addition: AddedUrl) -> str:
        line = f"{addition.package} @ {addition.url} ; {addition.marker}"
        _, _, digest = addition.url.partition("#sha256=")
        return f"{line} --hash=sha256:{digest}" if self.checks_hashes else line
