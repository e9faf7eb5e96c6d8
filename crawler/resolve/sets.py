"""What resolving a day comes to: a set of wheels, or the reason that there is none."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from crawler.formats.text import printable
from crawler.model import Wheel

# none: the first package was not built. partial: another was not. conflict: pins disagree.
# uncovered, unread: the catalog lacks the days, or the metadata, that would tell.
Obstacle = Literal["none", "partial", "conflict", "gone", "uncovered", "unread"]


@dataclass(frozen=True)
class Choice:
    """One wheel of a set, and why it was chosen."""

    wheel: Wheel
    reason: str


@dataclass(frozen=True)
class WheelSet:
    """Wheels that install together: those asked for, then those that they pin.

    `verified` is false if some wheel's metadata is unknown, so that it was matched by date alone.
    """

    date: dt.date
    variant: str
    python: str
    platform: str
    choices: tuple[Choice, ...]
    verified: bool
    warnings: tuple[str, ...]

    @property
    def wheels(self) -> tuple[Wheel, ...]:
        return tuple(choice.wheel for choice in self.choices)

    def requirements(self) -> str:
        """The text of a requirements file that pip and uv take unedited."""
        lines = (*comments(self), *(f"{wheel.package} @ {wheel.url}" for wheel in self.wheels))
        return "".join(f"{line}\n" for line in lines)


@dataclass(frozen=True)
class NoSet:
    date: dt.date
    obstacle: Obstacle
    package: str
    reason: str
    remedy: str = ""  # A command that would tell.

    @property
    def is_certain(self) -> bool:
        return self.obstacle not in ("uncovered", "unread")


def in_doubt(outcomes: Iterable[WheelSet | NoSet]) -> Iterator[NoSet]:
    """The days that the catalog cannot judge."""
    return (o for o in outcomes if isinstance(o, NoSet) and not o.is_certain)


def comments(found: WheelSet) -> list[str]:
    title = (
        f"PyTorch nightly of {found.date}: {found.variant}, Python {found.python}, {found.platform}"
    )
    # pip joins a line that ends in a backslash to the next, and expands ${NAME} anywhere.
    return [
        "# "
        + printable(line).encode("ascii", "replace").decode().replace("\\", "/").replace("$", "")
        for line in (title, *found.warnings)
    ]
