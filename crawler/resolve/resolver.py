"""Sets of wheels for one target: on a day, near a day, and the latest."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Sequence

from crawler.catalog.reader import Reader, Record
from crawler.errors import CannotTellError, CrawlerError, NotFoundError
from crawler.formats.selectors import Selection
from crawler.formats.target import Target
from crawler.model import TORCH_FAMILY, Gaps
from crawler.resolve.doubts import READ_ONLINE, Doubts, other_pythons
from crawler.resolve.sets import Choice, NoSet, WheelSet
from crawler.resolve.shelf import Shelf
from crawler.resolve.solver import Picks, Solver

RETIRED_AFTER = dt.timedelta(days=14)


class Resolver:
    """With `strict`, a set that is matched by date alone counts as not known.

    `gaps` gathers what would have improved the answers given so far.
    """

    def __init__(
        self,
        reader: Reader,
        target: Target,
        packages: Sequence[str],
        *,
        strict: bool = False,
        gaps: Gaps | None = None,
    ) -> None:
        self.shelf = Shelf(reader, target)
        self.packages = tuple(packages)
        self.gaps = Gaps(set(), set()) if gaps is None else gaps
        doubts = Doubts(self.shelf, self.packages, self.gaps, strict)
        self._solver = Solver(self.shelf, self.packages, doubts)
        self._strict = strict
        self._outcomes: dict[dt.date, WheelSet | NoSet] = {}

    def on(self, day: dt.date) -> WheelSet | NoSet:
        if day not in self._outcomes:
            picks = self._solver.solve(day)
            self._outcomes[day] = picks if isinstance(picks, NoSet) else self._as_set(day, picks)
        return self._outcomes[day]

    def require(self, day: dt.date) -> WheelSet:
        outcome = self.on(day)
        if isinstance(outcome, NoSet):
            raise self.error(outcome)
        return outcome

    def days(self) -> list[dt.date]:
        """The days on which the first package was built, which are all that can have a set."""
        return self.shelf.days(self.packages[0])

    def first_working(self, days: Iterable[dt.date]) -> dt.date | None:
        return next((day for day in days if isinstance(self.on(day), WheelSet)), None)

    def error(self, missing: NoSet) -> CrawlerError:
        day, days = missing.date, self.days()
        earlier = self.first_working(d for d in reversed(days) if d < day)
        later = self.first_working(d for d in days if d > day)
        verdict = "No set for" if missing.is_certain else "Cannot tell for"
        lines = [f"{verdict} {day} ({self.shelf.target}): {missing.reason}."]
        of_day = self.shelf.selection(missing.package)._replace(first=day, last=day)
        lines[0] += other_pythons(self.shelf.reader, of_day, self.shelf.target.python)
        if missing.remedy:
            lines.append(f"Try: {missing.remedy}")
        if earlier or later:
            lines.append(
                f"Nearest days that work: {earlier or 'none'} before, {later or 'none'} after."
            )
        return (NotFoundError if missing.is_certain else CannotTellError)("\n".join(lines))

    def _as_set(self, day: dt.date, picks: Picks) -> WheelSet | NoSet:
        ordered = [picks[name] for name in dict.fromkeys((*self.packages, *picks))]
        records = [pick.record for pick in ordered]
        # triton pins nothing that lives on this index, so its metadata is not needed.
        pinning = [r for r in records if r.wheel.package in (*self.packages, *TORCH_FAMILY)]
        unread = [record for record in pinning if not record.metadata_id]
        self.gaps.wheels.update(record.path for record in unread)
        doubts = [f"no metadata for {_names(unread)}"] if unread else []
        for record in pinning:
            if (pins := self.shelf.pins(record)) and pins.unreadable:
                doubts.append(f"{record.wheel.package} has a requirement that cannot be read")
        if doubts and self._strict:
            name = (unread or pinning)[0].wheel.package
            remedy = READ_ONLINE if unread else ""
            return NoSet(day, "unread", name, f"unverified, with {'; '.join(doubts)}", remedy)
        target = self.shelf.target
        return WheelSet(
            date=day,
            variant=target.variant,
            python=str(target.python),
            platform=str(target.platform),
            choices=tuple(Choice(pick.record.wheel, pick.reason) for pick in ordered),
            verified=not doubts,
            warnings=tuple(_warnings(records, doubts)),
        )


def retired_on(reader: Reader, package: str, variant: str) -> dt.date | None:
    """The variant's last day, if the package has gone on for a while without it."""
    newest = reader.edge_day(Selection(packages=(package,)), newest=True)
    own = reader.edge_day(Selection(packages=(package,), variants=(variant,)), newest=True)
    return own if own and newest and newest - own > RETIRED_AFTER else None


def _names(records: Iterable[Record]) -> str:
    return ", ".join(record.wheel.package for record in records)


def _warnings(records: list[Record], doubts: list[str]) -> Iterable[str]:
    if doubts:
        yield (
            f"This set is unverified ({'; '.join(doubts)}): it is matched by date,"
            " and may lack a pinned package such as triton. `resolve --online` reads what it can."
        )
    if unchecked := [record for record in records if record.wheel.state == "unchecked"]:
        yield f"Unchecked, so the URL may be dead: {_names(unchecked)}."
    if replaced := [record for record in records if record.reuploaded]:
        yield f"Re-uploaded under the same name, so older copies may differ: {_names(replaced)}."
