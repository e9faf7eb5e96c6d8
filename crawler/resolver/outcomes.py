"""What resolving a day comes to: a set of wheels, or the reason that there is none."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from crawler.manifests.markers import marker_for
from crawler.model.absence import Absence, Remedy
from crawler.model.errors import CannotTellError
from crawler.model.requirements import Requirement
from crawler.model.tags import Platform, Python
from crawler.model.target import Target
from crawler.model.wheel import Record, Wheel

# none: the first package was not built. partial: another was not. conflict: pins disagree.
# uncovered, unread: the catalog lacks the days, or the metadata, that would tell.
Obstacle = Literal["none", "partial", "conflict", "gone", "uncovered", "unread"]
REQUEST = "the request"


class Demand(NamedTuple):
    """A chosen package, or the `REQUEST`, and its pin on another."""

    by: str
    pin: Requirement


class Pick(NamedTuple):
    """A chosen wheel, and why.

    It is the `first` package's, or is `pinned` by a demand, or is `tied` to a chosen wheel by a
    demand of its own. It is an `earlier` day's if the pins between them accept a range of versions.
    Else it is that day's, and is `untied` or has its metadata `unread`.
    """

    record: Record
    basis: Literal["first", "pinned", "tied", "earlier", "untied", "unread"]
    demand: Demand | None = None


class Unverified(NamedTuple):
    """The packages whose pins are not all known."""

    unread: tuple[str, ...]
    unreadable: tuple[str, ...]
    unlocated: tuple[str, ...] = ()  # Libraries that only the index links, and no known page does.


class Resolution(NamedTuple):
    date: dt.date
    target: Target
    picks: tuple[Pick, ...]
    unverified: Unverified | None
    find_links: tuple[str, ...] = ()  # The index's pages for libraries that live on other hosts.

    @property
    def records(self) -> list[Record]:
        return [pick.record for pick in self.picks]

    @property
    def wheels(self) -> list[Wheel]:
        return [pick.record.wheel for pick in self.picks]


class Absent(NamedTuple):
    absence: Absence
    demand: Demand | None
    too_new: Platform | None = None  # A build is there, but needs this newer system.


class Gone(NamedTuple):
    wheel: Wheel


class Unconfirmed(NamedTuple):
    """Only an import names this wheel, and the index could not be asked for it."""

    wheel: Wheel


class RuledOut(NamedTuple):
    """A chosen wheel's pin rejects this one."""

    wheel: Wheel
    demand: Demand


class PinsAnother(NamedTuple):
    """This wheel's pin rejects a chosen one."""

    wheel: Wheel
    pin: Requirement
    chosen: Wheel


class NeedsPython(NamedTuple):
    wheel: Wheel
    requires_python: str


Conflict = RuledOut | PinsAnother | NeedsPython
Cause = Absent | Gone | Unconfirmed | Conflict | Unverified


class NoSet(NamedTuple):
    date: dt.date
    target: Target
    obstacle: Obstacle
    package: str
    cause: Cause
    remedy: Remedy | None = None
    # A companion that was built later may still fit, but it is unread, or its day uncovered.
    later: Literal["unread"] | dt.date | None = None

    @property
    def is_certain(self) -> bool:
        return self.obstacle not in ("uncovered", "unread")


Outcome = Resolution | NoSet


class Blocked(NamedTuple):
    """A day with no set, and the ways around it."""

    no_set: NoSet
    before: dt.date | None  # The nearest days that work.
    after: dt.date | None
    other_pythons: list[Python]
    unverified: tuple[dt.date, ...] = ()  # Of those two days, any that is matched by date alone.


def in_doubt(outcomes: Iterable[Outcome]) -> Iterator[NoSet]:
    """The days that the catalog cannot judge."""
    return (o for o in outcomes if isinstance(o, NoSet) and not o.is_certain)


def resolved(outcomes: Iterable[Outcome]) -> list[Resolution]:
    return [outcome for outcome in outcomes if isinstance(outcome, Resolution)]


class MarkedLink(NamedTuple):
    package: str
    url: str
    targets: list[Target]

    @property
    def marker(self) -> str:
        return marker_for(self.targets)


def url_of(record: Record, with_hash: bool) -> str:
    if with_hash and not record.sha256:
        raise CannotTellError(
            f"The hash of {record.wheel.filename} is not known; --online gets it."
        )
    return f"{record.wheel.url}#sha256={record.sha256}" if with_hash else record.wheel.url


def links_of(sets: Iterable[Resolution], with_hashes: bool) -> list[MarkedLink]:
    """By package, in the order of the sets."""
    targets: dict[str, dict[str, list[Target]]] = defaultdict(lambda: defaultdict(list))
    for found in sets:
        for record in found.records:
            targets[record.wheel.package][url_of(record, with_hashes)].append(found.target)
    return [MarkedLink(name, url, own) for name in targets for url, own in targets[name].items()]


def find_links_of(sets: Iterable[Resolution]) -> list[str]:
    return list(dict.fromkeys(page for found in sets for page in found.find_links))
