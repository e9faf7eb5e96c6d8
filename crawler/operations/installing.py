"""What `install`, `run` and `bisect` share: from a set and other requirements to an environment."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from crawler.crawl.wheel_facts import first_refused
from crawler.environment.constraints import standing_constraints
from crawler.environment.installer import Installer, Order, write_requirements
from crawler.environment.interpreter import Interpreter, inspect_environment
from crawler.environment.private import PrivateEnvironment
from crawler.formats.pins import pins_for, satisfies
from crawler.model.days import ONE_DAY
from crawler.model.notices import CompanionAdded, Notice, SetAside
from crawler.model.packages import COMPANIONS, is_triton
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.wheel import Record
from crawler.operations.answering import Inquiry, answer, need_fresh_pages
from crawler.operations.resolve import Latest, NoLatest, latest_of, resolvers_for
from crawler.operations.wishes import Wishes
from crawler.pin_files.other_requirements import Line, read_requirements
from crawler.resolve.outcomes import Blocked, Resolution
from crawler.resolve.resolver import Resolver
from crawler.workers import run_until_stopped

Notify = Callable[[Notice], None]
NEAREST_DAYS = 7


class Supply(NamedTuple):
    """A set, and what else of its day an install may need."""

    found: Resolution
    spares: Mapping[str, Record | None]  # Companions that fit it, in case a package needs one.
    pinned: Mapping[str, str]  # What the set pins exactly, and to which version.
    latest: Latest | None = None


def find_supply(
    settings: Settings, selection: Selection, spares: Sequence[str], *, nearest: bool = False
) -> Supply | NoLatest:
    """Of the selection's day, or else the latest that can be downloaded.

    The index can list a wheel before it serves it. If it refuses a whole week's, the fault is not
    the newest day's, and the installer is left to report it.
    """
    newest = supply = _catalog_supply(settings, selection, spares, nearest)
    if selection.first or not settings.online:
        return newest
    notes: list[str] = []
    while isinstance(supply, Supply) and len(notes) < NEAREST_DAYS:
        found = supply.found
        if not (refused := run_until_stopped(first_refused(settings, found.records))):
            for note in notes:
                settings.notify(note)
            return supply
        notes.append(f"Note: {found.date} is passed over, as the index refuses {refused.path}.")
        earlier = selection.between(None, found.date - ONE_DAY)
        supply = _catalog_supply(settings, earlier, spares, nearest)
    return newest


def _catalog_supply(
    settings: Settings, selection: Selection, spares: Sequence[str], nearest: bool
) -> Supply | NoLatest:
    def question(inquiry: Inquiry) -> Supply | NoLatest:
        [resolver] = resolvers_for(inquiry, selection)
        if day := selection.first:
            found = resolver.explained(day)
            if nearest and isinstance(found, Blocked):
                found = _nearest(resolver, found)
            return found if isinstance(found, Blocked) else supply_of(resolver, found, spares)
        need_fresh_pages(inquiry, selection)
        if not isinstance(latest := latest_of([resolver], selection), Latest):
            return latest
        [found] = latest.sets
        return supply_of(resolver, found, spares)._replace(latest=latest)

    return answer(settings, selection, question, needs_crawl=True)


def _nearest(resolver: Resolver, blocked: Blocked) -> Resolution | Blocked:
    for distance in sorted(range(-NEAREST_DAYS, NEAREST_DAYS + 1), key=abs):
        if isinstance(found := resolver.on(blocked.no_set.date + distance * ONE_DAY), Resolution):
            return found
    day = blocked.before or blocked.after
    return resolver.explained(day) if day else blocked


def supply_of(resolver: Resolver, found: Resolution, spares: Iterable[str]) -> Supply:
    chosen = {record.wheel.package: record for record in found.records}
    extra: dict[str, Record | None] = {}
    for name in (name for name in spares if name not in chosen):
        wider = resolver.with_package(name).on(found.date)
        records = (
            {r.wheel.package: r for r in wider.records} if isinstance(wider, Resolution) else {}
        )
        extra[name] = (
            records[name] if records and records.get("torch") == chosen.get("torch") else None
        )
    known = filter(None, map(resolver.candidates.pins, found.records))
    pinned = {pin.name: pin.exact for pins in known for pin in pins.applicable if pin.exact}
    return Supply(found, extra, pinned)


def spares_for(wishes: Wishes) -> tuple[str, ...]:
    entries = (line.entry for line in wishes.lines if not line.is_constraint)
    has_others = any(not entry or entry.limit.package not in wishes.companions for entry in entries)
    return COMPANIONS if has_others else ()


def order_for(supply: Supply, wishes: Wishes, uv: str | None, notify: Notify) -> Order:
    """Whatever the user's files say of the nightlies, or of what those pin, gives way."""
    standing = (
        read_requirements(name, constraints=True).lines for name in standing_constraints(uv)
    )
    lines = list(_without_nightlies(chain(wishes.lines, *standing), supply, notify))
    return Order(
        nightlies={record.wheel.package: record.wheel.url for record in supply.found.records},
        find_links=supply.found.find_links,
        others=[line.text for line in lines if not line.is_constraint],
        constraints=[line.text for line in lines if line.is_constraint],
        spares={name: record and record.wheel.url for name, record in supply.spares.items()},
        published_by=supply.found.date if wishes.as_of_day else None,
    )


def _without_nightlies(lines: Iterable[Line], supply: Supply, notify: Notify) -> Iterator[Line]:
    records = (*supply.found.records, *filter(None, supply.spares.values()))
    versions = {
        **supply.pinned,
        **{record.wheel.package: record.wheel.version for record in records},
    }
    has_triton = any(map(is_triton, versions))
    for line in lines:
        name, specifier = line.entry.limit if line.entry else ("", "")
        is_toolkit = "cuda-toolkit" in supply.pinned and re.match("nvidia-(cu|nv|npp)", name)
        is_other_triton = is_triton(name) and (has_triton or name != "triton" or "+" in specifier)
        if not (name in versions or is_other_triton or is_toolkit):
            yield line
        elif not (name in versions and satisfies(versions[name], specifier)):
            notify(SetAside(name + specifier, line.source))


def fill_private(
    environment: PrivateEnvironment, base: Interpreter, installer: Installer, order: Order
) -> Interpreter:
    installer.create(environment.venv, base)
    interpreter = inspect_environment(environment.python)
    if order.published_by:
        installer.upgrade_pip_for_dates(interpreter)
    installer.install(interpreter, order)
    installed = interpreter.installed
    ours = (name for name in (*order.nightlies, *order.spares) if name in installed)
    held = (f"{name}=={installed[name].version}" for name in ours)
    write_requirements(environment.constraints, (*order.constraints, *held))
    return interpreter


def point_out_changes(interpreter: Interpreter, order: Order, notify: Notify) -> None:
    """What the installer did for other packages, which nobody asked for by name."""
    if not order.others:
        return
    installed = interpreter.installed
    ours = {name for name in (*order.nightlies, *order.spares) if name in installed}
    for name in sorted(ours - order.nightlies.keys()):
        notify(CompanionAdded(name, installed[name].version))
    for name in sorted(installed.keys() - ours):
        for pin in pins_for(installed[name].requires, interpreter.markers).applicable:
            if pin.name in ours and not pin.accepts(installed[pin.name].version):
                notify(SetAside(str(pin), name))
