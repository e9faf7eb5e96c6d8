"""Moving a file's whole set of pins to another day."""

from __future__ import annotations

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from crawler.commands.pin.pin_file import Move, Moves
from crawler.commands.pin.targets import Pinned, Place, resolver_for
from crawler.environment.nvidia import split_name
from crawler.lookup.answer import Inquiry, answer, need_fresh_pages, search_widely
from crawler.lookup.wheels import up_to_today
from crawler.manifests.requirements import ParsedRequirement
from crawler.model.absence import Absence
from crawler.model.errors import InputError, NotFoundError
from crawler.model.names import local_version, public_version
from crawler.model.packages import is_triton
from crawler.model.requirements import Requirement
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.urls import with_credentials_of
from crawler.model.wheel import Record
from crawler.resolver.candidates import Candidates
from crawler.resolver.days import need_hashes
from crawler.resolver.outcomes import Blocked, NoSet, Resolution, url_of
from crawler.resolver.resolver import Resolver

_RECENT_DAYS = 7  # Among so many, "the latest" is the newest that works on the most machines.
_LIBRARY = re.compile(r"(nvidia|cuda)-.*")


class _Chosen(NamedTuple):
    day: dt.date
    sets: dict[Place, Resolution]
    new_pins: dict[str, Requirement]  # What the new nightlies need, on any of the targets.
    old_pins: dict[
        str, Requirement
    ]  # And what the old ones pinned exactly, as far as that is known.


def bump(
    settings: Settings, pinned: Sequence[Pinned], day: dt.date | None, variant: str | None
) -> Moves | Blocked | Absence:
    """The moves that take all of these to that day, or the latest. `variant` replaces their own."""
    if any(one.checks_hashes for one in pinned):
        raise InputError(
            "its --hash options are for the old versions: bump its source, and compile that again"
        )
    variants = tuple(dict.fromkeys(name for one in pinned for name in one.variants))
    names = Selection(variants=(variant,) if variant else variants)
    chosen = answer(settings, names, lambda inquiry: _choose(inquiry, pinned, day, variant))
    if not isinstance(chosen, _Chosen):
        return chosen
    moves = {
        (entry.bare, entry.url): move
        for one in pinned
        for entry in one.all_entries
        if (move := _move(one, entry, chosen)) and move != (entry.bare, entry.url)
    }
    old = [
        *variants,
        *(name for one in pinned for file in one.files for name in file.index_variants),
    ]
    return Moves(chosen.day, moves, dict.fromkeys(old, variant) if variant else {})


def _choose(
    inquiry: Inquiry, pinned: Sequence[Pinned], day: dt.date | None, variant: str | None
) -> _Chosen | Blocked | Absence:
    places: list[Place] = []
    for one in pinned:
        packages = [e.name for e in one.entries if not is_triton(e.name)]
        lead = "torch" if "torch" in packages or not packages else packages[0]
        built = one.options.narrowing.of(lead)._replace(
            variants=(variant,) if variant else one.variants
        )
        if day and (doubt := search_widely(inquiry, built.on(day))):
            return doubt
        if not day:
            need_fresh_pages(inquiry, built.of(*packages or [lead]))
        first = built.on(day or inquiry.reader.newest_day(built))
        places += one.places(inquiry.evidence, first) if first.first else []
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
        if len(best) == len(resolvers):
            break
    if not best:
        blocked = (resolver.explained(days[0]) for resolver in resolvers.values() if days)
        nothing = inquiry.evidence.absence(built.on(day) if day else up_to_today(built))
        return next((one for one in blocked if isinstance(one, Blocked)), nothing)
    sets, day = best, max(found.date for found in best.values())
    for _, target, _, unverified, _ in sets.values():
        if unverified:  # Then its dependencies' pins could not be moved with it.
            return Blocked(NoSet(day, target, "unread", lead, unverified), None, None, [])
    if any("#sha256=" in (entry.url or "") for one in pinned for entry in one.entries):
        need_hashes(inquiry, sets.values())
    new_pins = {
        pin.name: pin
        for place, found in sets.items()
        for pin in _pins_of(resolvers[place].candidates, found.records)
    }
    names = (entry.name for one in pinned for entry in one.all_entries)
    old_pins = _old_pins(inquiry, places) if any(map(_LIBRARY.fullmatch, names)) else {}
    return _Chosen(day, sets, new_pins, old_pins)


def _resolver(inquiry: Inquiry, place: Place, variant: str | None) -> Resolver:
    moved = place._replace(target=place.target._replace(variant=variant or place.target.variant))
    ranges = [entry.bare for entry in place.entries if entry.specifier and not entry.version]
    return resolver_for(inquiry, moved, ranges, strict=False)


def _old_pins(inquiry: Inquiry, places: Iterable[Place]) -> dict[str, Requirement]:
    pinned: dict[str, Requirement] = {}
    for place in places:
        for requirement in (entry.bare for entry in place.entries):
            if requirement.day:
                # Resolving has the metadata fetched, even of a day that is no longer listed.
                own = place._replace(
                    entries=(ParsedRequirement(requirement.name, requirement.specifier),)
                )
                resolver = resolver_for(inquiry, own, [requirement], strict=False)
                found = resolver.on(requirement.day)
                records = resolver.candidates.on(requirement.name, requirement.day)
                records = [*records, *(found.records if isinstance(found, Resolution) else ())]
                pinned |= {p.name: p for p in _pins_of(resolver.candidates, records) if p.version}
    return pinned


def _pins_of(candidates: Candidates, records: Iterable[Record]) -> list[Requirement]:
    known = filter(None, map(candidates.pins, records))
    return [pin for pins in known for pin in pins.applicable]


def _move(pinned: Pinned, entry: ParsedRequirement, chosen: _Chosen) -> Move | None:
    package, version = entry.name, entry.version
    if not version or (entry.url and not entry.wheel):
        return None
    if pinned.is_nightly(entry):
        return _move_nightly(entry, chosen)
    if new := chosen.new_pins.get(package):
        return None if new.accepts(version) else Move(Requirement(package, new.specifier))
    if not (is_triton(package) or _was_pinned(package, chosen)):
        return None
    if renamed := next(
        (pin for pin in chosen.new_pins.values() if _is_renamed(package, pin.name)), None
    ):
        return Move(Requirement(renamed.name, renamed.specifier))
    # What the old torch pinned and the new one does not could only clash.
    return Move(None) if _LIBRARY.fullmatch(package) else None


def _was_pinned(package: str, chosen: _Chosen) -> bool:
    """Whether the old set pinned it: by name, or by an extra of a cuda-toolkit that now changes."""
    toolkit = chosen.old_pins.get("cuda-toolkit")
    library = re.fullmatch(r"nvidia-(?:cuda-)?(.+?)(?:-cu\d+)?", package)
    if toolkit and library and toolkit != chosen.new_pins.get("cuda-toolkit"):
        extra = "cudart" if library[1] == "runtime" else library[1]
        return package in chosen.old_pins or extra in toolkit.extras
    return package in chosen.old_pins


def _move_nightly(entry: ParsedRequirement, chosen: _Chosen) -> Move | None:
    """To the version that most of the entry's targets have."""
    package = entry.name
    records = [
        record
        for place, found in chosen.sets.items()
        if any(own.bare == entry.bare and own.url == entry.url for own in place.entries)
        for record in found.records
        if record.wheel.package == package or _is_renamed(package, record.wheel.package)
    ]
    if not records:
        if is_triton(package):
            return Move(None)
        raise NotFoundError(f"{chosen.day} has no set with {package} for the machines that pin it.")
    [(version, _)] = Counter(record.wheel.version for record in records).most_common(1)
    record = next(record for record in records if record.wheel.version == version)
    if not local_version(entry.version or ""):
        version = public_version(version)
    url = entry.url and with_credentials_of(entry.url, url_of(record, "#sha256=" in entry.url))
    return Move(Requirement(record.wheel.package, f"=={version}"), url)


def _is_renamed(old: str, new: str) -> bool:
    if is_triton(old):
        return is_triton(new)
    return (
        old.startswith("nvidia-")
        and new.startswith("nvidia-")
        and split_name(old).library == split_name(new).library
    )
