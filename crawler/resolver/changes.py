"""What changed between nightlies: versions, and pins."""

from __future__ import annotations

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from crawler.model.diff import PinChange
from crawler.model.requirements import Pin
from crawler.model.wheel import Record
from crawler.resolver.candidates import Candidates

Constraints = Mapping[str, str]  # By dependency; "" accepts any version.


def build_of(candidates: Candidates, package: str, day: dt.date) -> Record | None:
    """The day's wheel. Even a gone one will do, as its record still tells what it pinned."""
    records = candidates.on(package, day)
    return max(records, key=lambda r: r.wheel.state != "gone" or bool(r.metadata_id), default=None)


def _constraints_of(pins: Iterable[Pin]) -> Constraints:
    by_name = defaultdict(list)
    for pin in pins:
        by_name[pin.name].append(pin.constraint)
    return {name: ",".join(sorted(filter(None, parts))) for name, parts in by_name.items()}


def recorded_constraints(candidates: Candidates, record: Record | None) -> Constraints | None:
    """None if not all are known, since one that cannot be read would look removed."""
    pins = candidates.pins(record) if record else None
    return _constraints_of(pins.applicable) if pins and not pins.unreadable else None


def changes_between(
    candidates: Candidates, old: Record | None, new: Record | None
) -> list[PinChange] | None:
    """None unless the pins of both are known."""
    before, after = recorded_constraints(candidates, old), recorded_constraints(candidates, new)
    if not new or before is None or after is None:
        return None
    return [
        PinChange(
            new.wheel.package,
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
        or re.match(rf"\[([^]]*,)?{re.escape(dependency)}[],]", constraint)
    }
