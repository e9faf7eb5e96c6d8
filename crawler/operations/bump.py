"""Moving a file's whole set of pins to another day."""

from __future__ import annotations

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from crawler.environment.nvidia import split_name
from crawler.formats.pins import Pin
from crawler.model.absence import Absence
from crawler.model.errors import InputError, NotFoundError
from crawler.model.names import local_version, public_version
from crawler.model.packages import is_triton
from crawler.model.selection import Limit, Selection
from crawler.model.settings import Settings
from crawler.model.wheel import Record
from crawler.operations.answering import Inquiry, answer, need_fresh_pages
from crawler.operations.lookup import up_to_today
from crawler.operations.pin_targets import Pinned, Place, resolver_for, search_widely
from crawler.operations.resolve import need_hashes
from crawler.pin_files.entries import Entry
from crawler.pin_files.rewriting import Move, rewritten, with_day, with_variant
from crawler.resolve.candidates import Candidates
from crawler.resolve.links import url_of
from crawler.resolve.outcomes import Blocked, NoSet, Resolution
from crawler.resolve.resolver import Resolver

_RECENT_DAYS = 7  # Among so many, "the latest" is the newest that works on the most machines.
_LIBRARY = re.compile(r"(nvidia|cuda)-.*")


class _Chosen(NamedTuple):
    day: dt.date
    sets: dict[Place, Resolution]
    new_pins: dict[str, Pin]  # What the new nightlies need, on any of the targets.
    old_pins: set[str]  # And what the old ones pinned exactly, as far as that is known.


def bump(
    settings: Settings, pinned: Pinned, day: dt.date | None, variant: str | None
) -> str | Blocked | Absence:
    """The file's own text, moved to that day or to the latest. `variant` replaces its own."""
    if pinned.file.checks_hashes:
        raise InputError(
            "its --hash options are for the old versions: bump its source, and compile that again"
        )
    names = Selection(variants=(variant,) if variant else pinned.variants)
    chosen = answer(settings, names, lambda inquiry: _choose(inquiry, pinned, day, variant))
    if not isinstance(chosen, _Chosen):
        return chosen
    moves = (_move(pinned, entry, chosen) for entry in dict.fromkeys(pinned.file.entries))
    text = with_day(rewritten(pinned.file.text, filter(None, moves)), chosen.day)
    for old in pinned.variants if variant else ():
        text = with_variant(text, old, variant or old)
    return text


def _choose(
    inquiry: Inquiry, pinned: Pinned, day: dt.date | None, variant: str | None
) -> _Chosen | Blocked | Absence:
    packages = [e.limit.package for e in pinned.entries if not is_triton(e.limit.package)] or [
        "torch"
    ]
    lead = "torch" if "torch" in packages else packages[0]
    built = pinned.options.narrowing.of(lead)._replace(
        variants=(variant,) if variant else pinned.variants
    )
    if day and (doubt := search_widely(inquiry, built.on(day))):
        return doubt
    if not day:
        need_fresh_pages(inquiry, built.of(*packages))
    first = built.on(day or inquiry.reader.newest_day(built))
    places = pinned.places(inquiry.evidence, first) if first.first else []
    resolvers = {place: _resolver(inquiry, place, variant) for place in places}
    days = (
        [day]
        if day
        else sorted({d for one in resolvers.values() for d in one.days()}, reverse=True)
    )
    working = (
        sets
        for when in days
        if (sets := {p: o for p, r in resolvers.items() if isinstance(o := r.on(when), Resolution)})
    )
    best: dict[Place, Resolution] = {}
    for sets in islice(working, _RECENT_DAYS):
        best = max(best, sets, key=len)
        if len(best) == len(places):
            break
    if not best:
        blocked = (resolver.explained(days[0]) for resolver in resolvers.values() if days)
        nothing = inquiry.evidence.absence(built.on(day) if day else up_to_today(built))
        return next((one for one in blocked if isinstance(one, Blocked)), nothing)
    sets, day = best, max(found.date for found in best.values())
    for _, target, _, unverified, _ in sets.values():
        if unverified:  # Then its dependencies' pins could not be moved with it.
            return Blocked(NoSet(day, target, "unread", lead, unverified), None, None, [])
    if any("#sha256=" in (entry.url or "") for entry in pinned.entries):
        need_hashes(inquiry, sets.values())
    new_pins = {
        pin.name: pin
        for place, found in sets.items()
        for pin in _pins_of(resolvers[place].candidates, found.records)
    }
    return _Chosen(day, sets, new_pins, _old_pins(inquiry, places))


def _resolver(inquiry: Inquiry, place: Place, variant: str | None) -> Resolver:
    moved = place._replace(target=place.target._replace(variant=variant or place.target.variant))
    ranges = [
        entry.limit for entry in place.entries if entry.limit.specifier and not entry.limit.version
    ]
    return resolver_for(inquiry, moved, ranges, strict=False)


def _old_pins(inquiry: Inquiry, places: Iterable[Place]) -> set[str]:
    pinned = set()
    for place in {place.target.platform: place for place in places}.values():
        candidates = Candidates(inquiry.reader, place.target)
        for limit, *_ in place.entries:
            records = candidates.on(limit.package, limit.day) if limit.day else []
            pinned |= {pin.name for pin in _pins_of(candidates, records) if pin.exact}
    return pinned


def _pins_of(candidates: Candidates, records: Iterable[Record]) -> list[Pin]:
    known = filter(None, map(candidates.pins, records))
    return [pin for pins in known for pin in pins.applicable]


def _move(pinned: Pinned, entry: Entry, chosen: _Chosen) -> Move | None:
    package, version = entry.limit.package, entry.limit.version
    if not version or (entry.url and not entry.wheel):
        return None
    if pinned.is_nightly(entry):
        return _move_nightly(entry, chosen)
    if new := chosen.new_pins.get(package):
        return None if new.accepts(version) else Move(entry, Limit(package, new.specifier))
    if renamed := next(
        (pin for pin in chosen.new_pins.values() if _is_renamed(package, pin.name)), None
    ):
        return Move(entry, Limit(renamed.name, renamed.specifier))
    # What the old torch pinned and the new one does not could only clash.
    is_stale = package in chosen.old_pins or re.fullmatch(r"nvidia-.*-cu[0-9]+", package)
    return Move(entry, None) if is_stale and _LIBRARY.fullmatch(package) else None


def _move_nightly(entry: Entry, chosen: _Chosen) -> Move | None:
    """To the version that most of the entry's targets have."""
    package = entry.limit.package
    records = [
        record
        for place, found in chosen.sets.items()
        if any(own.limit == entry.limit and own.url == entry.url for own in place.entries)
        for record in found.records
        if record.wheel.package == package or _is_renamed(package, record.wheel.package)
    ]
    if not records:
        if is_triton(package):
            return Move(entry, None)
        raise NotFoundError(f"{chosen.day} has no set with {package} for the machines that pin it.")
    [(version, _)] = Counter(record.wheel.version for record in records).most_common(1)
    record = next(record for record in records if record.wheel.version == version)
    if not local_version(entry.limit.version or ""):
        version = public_version(version)
    url = entry.url and url_of(record, "#sha256=" in entry.url)
    return Move(entry, Limit(record.wheel.package, f"=={version}"), url)


def _is_renamed(old: str, new: str) -> bool:
    if is_triton(old):
        return is_triton(new)
    return (
        old.startswith("nvidia-")
        and new.startswith("nvidia-")
        and split_name(old).library == split_name(new).library
    )
