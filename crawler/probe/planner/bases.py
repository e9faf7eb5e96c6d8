"""Which base versions may lie next to a known one. No table of real versions is involved."""

from __future__ import annotations

import re
from collections.abc import Iterable

from crawler.model.names import numbers_in

# How many minor releases an earlier major had is unknown. The teens are the likeliest.
_LAST_MINORS = (*range(15, -1, -1), *range(16, 31))


def _numbers(base: str) -> tuple[int, int, int] | None:
    match = re.fullmatch(r"([0-9]+)\.([0-9]{1,2})\.([0-9]{1,2})(?:[a-z]+[0-9]+)?", base)
    return (int(match[1]), int(match[2]), int(match[3])) if match else None


def earlier_bases(base: str, steps: int) -> list[str]:
    """Up to `steps` minor releases back, likeliest first, crossing into the majors below."""
    if not (numbers := _numbers(base)):
        return []
    major, minor, patch = numbers
    found = [f"{major}.{minor}.{p}" for p in range(patch - 1, max(-1, patch - 4), -1)]
    found += [f"{major}.{m}.0" for m in range(minor - 1, max(-1, minor - 1 - steps), -1)]
    if minor == 0 or steps > minor + 3:
        # Two majors, because torchaudio went from 0.14 straight to 2.0.
        majors = [m for m in (major - 1, major - 2) if m >= 0]
        found += [f"{m}.{last}.0" for last in _LAST_MINORS for m in majors]
    return [*found, f"{major}.{minor - 1}.1"] if minor else found


def later_bases(base: str, steps: int) -> list[str]:
    if not (numbers := _numbers(base)):
        return []
    major, minor, patch = numbers
    minors = [f"{major}.{minor + step}.0" for step in range(1, steps + 1)]
    majors = [f"{major + jump}.{m}.0" for m in range(max(1, steps // 3)) for jump in (1, 2)]
    return [*minors[:2], majors[0], *minors[2:], *majors[1:], f"{major}.{minor}.{patch + 1}"]


def bases_between(before: Iterable[str], after: Iterable[str], steps: int) -> list[str]:
    """Candidates for a day that has these bases before and after it. Those in between lead."""
    lowest = min(before, key=numbers_in, default="")
    highest = max(after, key=numbers_in, default="")
    found = dict.fromkeys((*earlier_bases(highest, steps), *later_bases(lowest, steps)))
    return sorted(found, key=lambda base: not is_between(base, lowest, highest))


def is_between(base: str, lowest: str, highest: str) -> bool:
    above = not lowest or numbers_in(lowest) <= numbers_in(base)
    return above and (not highest or numbers_in(base) <= numbers_in(highest))
