"""Recognize the lines that `pin` wrote, so that a file can be read without them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from crawler.manifests.markers import ends_with_targets
from crawler.manifests.requirements import (
    logical_lines,
    parse_requirement,
)
from crawler.model.packages import KNOWN_NIGHTLIES, is_triton
from crawler.model.urls import UPSTREAM_INDEX, origin_of

SIGNATURE = "torch-nightlies pin"
# The comment above what mending writes. One that only starts alike is the user's.
HEADING = re.compile(
    rf"# {SIGNATURE}( --variant [\w.,-]+)?( --python [\w.,-]+)?( --platform [\w.,-]+)?( --hashes)?"
)
BLOCK_END = f"# end of {SIGNATURE}"


class NightlyIndex(NamedTuple):
    """What tells PyTorch's nightlies, and their index, from other people's."""

    packages: Collection[str] = KNOWN_NIGHTLIES
    root: str = UPSTREAM_INDEX  # The catalog's own.

    def serves(self, url: str) -> bool:
        """Whether the URL is of the catalog's index, or of any of PyTorch's."""
        with suppress(ValueError):
            parts = urlsplit(url)
            path = parts.path.rstrip("/") + "/"
            if f".{parts.hostname}".endswith(".pytorch.org") and path.startswith("/whl/"):
                return True
            return (origin_of(url) + path).startswith(self.root)
        return False


def is_addition(line: str, index: NightlyIndex) -> bool:
    """Whether a requirement has the form of an `Addition`: a nightly's URL, for some targets."""
    parts = re.fullmatch(r"[\w-]+ @ (\S+) ; (.*)", line)
    if not (parts and ends_with_targets(parts[2]) and (entry := parse_requirement(line))):
        return False
    is_ours = entry.wheel and (entry.name in index.packages or entry.variant)
    return bool(is_ours or is_triton(entry.name) or index.serves(parts[1]))


def is_library_page(url: str) -> bool:
    """Whether it has the form of the pages that mending gives as `--find-links`."""
    return re.fullmatch(r"https?://\S+/rocm[^/]*/(rocm|(rocm|amd)[-_][\w.-]+)/", url) is not None


def without_block(text: str, index: NightlyIndex) -> tuple[str, str]:
    """The text less the lines that mending wrote, and the block's heading."""
    if SIGNATURE not in text:
        return text, ""
    lines = [text[line.start : line.end] for line in logical_lines(text)]
    ours = set(_block_lines([line.rstrip() for line in lines], index))
    own = "".join(line for number, line in enumerate(lines) if number not in ours)
    return own, lines[min(ours)] if ours else ""


def _block_lines(lines: list[str], index: NightlyIndex) -> Iterator[int]:
    """The numbers of those that mending wrote. People type between them, and delete some."""
    block: list[int] = []
    for number, line in enumerate(lines):
        if HEADING.fullmatch(line) and len(block) <= 1:
            block = [number]  # An earlier one with nothing of ours below it is a user's comment.
        elif block and line == BLOCK_END:
            yield from (*block, number)
            block = []
        elif block and _is_written_by_mending(line, index):
            block.append(number)
    # With the end gone, only an unbroken run of lines is known to be a block.
    run = [number for offset, number in enumerate(block) if number == block[0] + offset]
    yield from run if len(run) > 1 else ()


def _is_written_by_mending(line: str, index: NightlyIndex) -> bool:
    if line.startswith("--find-links "):
        return is_library_page(line.removeprefix("--find-links "))
    return is_addition(re.sub(r" --hash=sha256:\w+$", "", line), index)
