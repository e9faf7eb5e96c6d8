"""The library's public results: a set of wheels, and the difference between two builds."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass
from typing import Literal, NamedTuple

from crawler.model.builds import Nightly
from crawler.model.text import printable
from crawler.model.wheel import Wheel


@dataclass(frozen=True)
class Choice:
    """One wheel of a set, and why it was chosen."""

    wheel: Wheel
    reason: str


@dataclass(frozen=True)
class WheelSet:
    """Wheels that install together: those asked for, then those that they pin.

    `verified` is false if some wheel's metadata is unknown, so that it was matched by date alone.
    `find_links` are pages that an installer needs for libraries that no public registry has.
    """

    date: dt.date
    variant: str
    python: str
    platform: str
    choices: tuple[Choice, ...]
    verified: bool
    warnings: tuple[str, ...]
    find_links: tuple[str, ...] = ()

    @property
    def wheels(self) -> tuple[Wheel, ...]:
        return tuple(choice.wheel for choice in self.choices)

    def requirements(self) -> str:
        """Return the text of a requirements file that pip and uv take unedited."""
        links = (f"--find-links {page}" for page in self.find_links)
        lines = (
            *comments(self),
            *links,
            *(f"{wheel.package} @ {wheel.url}" for wheel in self.wheels),
        )
        return "".join(f"{line}\n" for line in lines)


def comments(found: WheelSet) -> list[str]:
    """Return the comment lines that open a set's file: its title, and its warnings."""
    target = f"{found.variant}, Python {found.python}, {found.platform}"
    title = f"PyTorch {Nightly(found.date).title}: {target}"
    return [as_comment(line) for line in (title, *found.warnings)]


def as_comment(line: str) -> str:
    # pip joins a line that ends in a backslash to the next, and expands ${NAME} anywhere.
    plain = printable(line).encode("ascii", "replace").decode()
    return "# " + plain.replace("\\", "/").replace("$", "")


class VersionChange(NamedTuple):
    """A package's version on each of two days.

    A version is None where the catalog has no build of the package for that day.
    """

    package: str
    before: str | None
    after: str | None


class PinChange(NamedTuple):
    """A package's pin on one dependency, on each of two days.

    A pin is None where there is none, and empty where it accepts any version.
    """

    package: str
    dependency: str
    change: Literal["added", "removed", "moved"]
    before: str | None
    after: str | None


class Diff(NamedTuple):
    """What changed between two days: versions, and pins."""

    before: dt.date
    after: dt.date
    versions: tuple[VersionChange, ...]
    pins: tuple[PinChange, ...]
    unread: tuple[str, ...]  # Packages whose pins are not known on both days.
