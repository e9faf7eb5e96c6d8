"""The installed packages whose requirements an install breaks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from crawler.environment.installed import Installed
from crawler.model.requirements import Pin, pins_for


class Unmet(NamedTuple):
    package: str
    extra: str  # That has the requirement. Empty if the package always needs it.
    pin: Pin
    version: str | None  # Of the requirement, after the install. None if it is removed.


def unmet_after(
    changes: Mapping[str, str | None],
    installed: Mapping[str, Installed],
    markers: Mapping[str, str],
) -> list[Unmet]:
    """`changes` has each new version, or None for a removal. What was unmet before is left out."""
    found: dict[tuple[str, str], Unmet] = {}
    for name in sorted(installed.keys() - changes.keys()) if changes else ():
        for extra, pin, is_used in _requirements(installed[name], installed, markers):
            if pin.name not in changes or pin.name not in installed:
                continue
            after, was_met = changes[pin.name], pin.accepts(installed[pin.name].version)
            if after is None or (is_used and was_met and not pin.accepts(after)):
                found.setdefault((name, pin.name), Unmet(name, extra, pin, after))
    return list(found.values())


def extras_in(requires: Iterable[str]) -> list[str]:
    """Return the extras that these Requires-Dist lines mention."""
    return sorted(set(re.findall(r"""extra\s*==\s*["']([^"']+)""", "\n".join(requires))))


def _requirements(
    package: Installed, installed: Mapping[str, Installed], markers: Mapping[str, str]
) -> Iterator[tuple[str, Pin, bool]]:
    """Installers do not record extras, so one counts as used if all that it names is there."""
    for extra in ("", *extras_in(package.requires)):
        pins = pins_for(package.requires, {**markers, "extra": extra}).applicable
        is_used = not extra or all(pin.name in installed for pin in pins)
        yield from ((extra, pin, is_used) for pin in pins)
