"""What changed between nightlies: versions, and pins."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from crawler.catalog.reader import Record
from crawler.formats.pins import Pin
from crawler.resolve.shelf import Shelf

Constraints = Mapping[str, str]  # By dependency; "" accepts any version.


class PinChange(NamedTuple):
    package: str
    dependency: str
    change: Literal["added", "removed", "moved"]
    before: str | None
    after: str | None


def build_of(shelf: Shelf, package: str, day: dt.date) -> Record | None:
    """The day's wheel. Even a gone one will do, as its record still tells what it pinned."""
    records = shelf.on(package, day)
    return max(records, key=lambda r: r.wheel.state != "gone" or bool(r.metadata_id), default=None)


def _constraints_of(pins: Iterable[Pin]) -> Constraints:
    by_name = defaultdict(list)
    for pin in pins:
        by_name[pin.name].append(pin.constraint)
    return {name: ",".join(sorted(filter(None, parts))) for name, parts in by_name.items()}


def recorded_constraints(shelf: Shelf, record: Record | None) -> Constraints | None:
    """None if not all are known, since one that cannot be read would look removed."""
    pins = shelf.pins(record) if record else None
    return _constraints_of(pins.applicable) if pins and not pins.unreadable else None


def pin_changes(package: str, before: Constraints, after: Constraints) -> list[PinChange]:
    return [
        PinChange(
            package,
            name,
            "added" if name not in before else "removed" if name not in after else "moved",
            before.get(name),
            after.get(name),
        )
        for name in sorted({*before, *after})
        if before.get(name) != after.get(name)
    ]


def matching(constraints: Constraints, dependency: str) -> Constraints:
    """`nccl` finds nvidia-nccl-cu12 and -cu13, and `cublas` the cuda-toolkit pin that brings it."""
    return {
        name: constraint
        for name, constraint in constraints.items()
        if f"-{dependency}-" in f"-{name}-"
        or dependency in constraint.partition("[")[2].partition("]")[0].split(",")
    }


def describe_change(change: PinChange) -> tuple[str, str, str, str]:
    sides = (side or "any" for side in (change.before, change.after) if side is not None)
    return change.package, change.change, change.dependency, " -> ".join(sides)
