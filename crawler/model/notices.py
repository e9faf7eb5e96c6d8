"""What an operation points out along the way. `messages.notices` has the sentences."""

import datetime as dt
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from crawler.model.absence import Absence
from crawler.model.selection import Selection
from crawler.model.target import Target

if TYPE_CHECKING:
    from crawler.model.gpus import Fit, Hardware, VariantFit
    from crawler.model.target import Target


class Notice:
    """The base of every notice."""


class NeverCrawled(Notice):
    def __init__(self, failure: str | None) -> None:
        self.failure = failure  # Of the last attempt, if there was one.


class UnknownName(Notice):
    """A package or a variant that may be mistyped, or may only be old."""

    def __init__(self, kind: Literal["package", "variant"], name: str, known: set[str]) -> None:
        self.kind, self.name, self.known = kind, name, known


class Setbacks(Notice):
    """What failed on the way, without stopping the operation."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = sorted(problems)


class Probing(Notice):
    def __init__(self, selection: Selection) -> None:
        self.selection = selection


class ReleaseApproximated(Notice):
    def __init__(self, release: str, day: dt.date) -> None:
        self.release, self.day = release, day


class Downloading(Notice):
    """A whole wheel, only for its hash."""

    def __init__(self, filename: str, size: int | None) -> None:
        self.filename, self.size = filename, size


class AwaitingWriter(Notice):
    pass


class VariantChosen(Notice):
    def __init__(
        self,
        hardware: "Hardware",
        choice: "VariantFit | None",
        passed_over: Iterable[str] = (),
        packages: Iterable[str] = (),
    ) -> None:
        self.hardware, self.choice = hardware, choice  # None for cpu, as there is no GPU to use.
        self.passed_over = list(passed_over)  # Newer variants, which lack one of the packages.
        self.packages = list(packages)


class NoVariantSuits(Notice):
    def __init__(
        self, hardware: "Hardware", fits: "list[VariantFit]", absence: Absence | None = None
    ) -> None:
        self.hardware, self.fits, self.absence = hardware, fits, absence


class SetAside(Notice):
    """A requirement that would have ruled out the nightly."""

    def __init__(self, requirement: str, source: str) -> None:
        self.requirement, self.source = requirement, source


class CompanionAdded(Notice):
    def __init__(self, package: str, version: str) -> None:
        self.package, self.version = package, version


class InstallingSet(Notice):
    def __init__(self, day: dt.date, target: "Target") -> None:
        self.day, self.target = day, target


class AwaitingInstall(Notice):
    pass


class NotRequirements(Notice):
    """A file that would be a requirements file but for this line."""

    def __init__(self, name: str, line: str) -> None:
        self.name, self.line = name, line


class MovesAlong(Notice):
    """An installed companion, which would not load beside another torch."""

    def __init__(self, package: str) -> None:
        self.package = package


class TorchShadowed(Notice):
    def __init__(self, folder: str) -> None:
        self.folder = folder


class WillNotRun(Notice):
    def __init__(self, hardware: "Hardware", variant: str, fit: "Fit") -> None:
        self.hardware, self.variant, self.fit = hardware, variant, fit
