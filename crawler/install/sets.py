"""What `install`, `run` and `bisect` share: from a set and other requirements to an environment."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple
from urllib.parse import quote

from crawler.catalog.index import asked_index
from crawler.crawl.wheel_facts import declared_hashes, first_refused
from crawler.environment.interpreter import Interpreter, inspect_environment
from crawler.install.installer import (
    HashMismatchError,
    Installer,
    InstallError,
    InstallSpec,
    open_installer,
)
from crawler.install.installer.process import write_requirements
from crawler.install.installer.settings import standing_constraints
from crawler.install.private import PrivateEnvironment
from crawler.install.request import ExtraRequirements
from crawler.lookup.answer import Inquiry, answer, need_fresh_pages
from crawler.manifests.other_requirements import Line, read_requirements
from crawler.model import log
from crawler.model.days import ONE_DAY
from crawler.model.errors import CrawlerError
from crawler.model.packages import COMPANIONS, is_triton
from crawler.model.requirements import pins_for, satisfies
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.text import redact
from crawler.model.urls import IndexAddress, origin_of
from crawler.model.wheel import Record
from crawler.resolver.days import Latest, NoLatest, latest_of, resolvers_for
from crawler.resolver.explain import (
    blocked_error,
    latest_notes,
    no_latest_error,
    warnings_of,
)
from crawler.resolver.outcomes import Blocked, Resolution
from crawler.resolver.resolver import Resolver
from crawler.wheelhouse.integrity import DamagedWheelError, checked
from crawler.workers import run_until_stopped

if TYPE_CHECKING:
    pass


NEAREST_DAYS = 7


class ResolvedSet(NamedTuple):
    """A set, and what else of its day an install may need."""

    found: Resolution
    optional_companions: Mapping[
        str, Record | None
    ]  # Companions that fit it, in case a package needs one.
    pinned: Mapping[str, str]  # What the set pins exactly, and to which version.
    latest: Latest | None = None


def find_set(
    settings: Settings,
    selection: Selection,
    optional_companions: Sequence[str],
    *,
    nearest: bool = False,
) -> ResolvedSet | NoLatest:
    """Of the selection's day, or else the latest that can be downloaded.

    The index can list a wheel before it serves it. If it refuses a whole week's, the fault is not
    the newest day's, and the installer is left to report it.
    """
    newest = resolved = _catalog_supply(settings, selection, optional_companions, nearest)
    if selection.first or not settings.online:
        return newest
    notes: list[str] = []
    while isinstance(resolved, ResolvedSet) and len(notes) < NEAREST_DAYS:
        found = resolved.found
        if not (refused := run_until_stopped(first_refused(settings, found.records))):
            log.info(*notes)
            return resolved
        notes.append(f"Note: {found.date} is passed over, as the index refuses {refused.path}.")
        earlier = selection.between(None, found.date - ONE_DAY)
        resolved = _catalog_supply(settings, earlier, optional_companions, nearest)
    return newest


def _catalog_supply(
    settings: Settings, selection: Selection, optional_companions: Sequence[str], nearest: bool
) -> ResolvedSet | NoLatest:
    def question(inquiry: Inquiry) -> ResolvedSet | NoLatest:
        [resolver] = resolvers_for(inquiry, selection)
        if day := selection.first:
            found = resolver.explained(day)
            if nearest and isinstance(found, Blocked):
                found = _nearest(resolver, found)
            return (
                found
                if isinstance(found, Blocked)
                else resolved_set_of(resolver, found, optional_companions)
            )
        need_fresh_pages(inquiry, selection)
        if not isinstance(latest := latest_of([resolver], selection), Latest):
            return latest
        [found] = latest.sets
        return resolved_set_of(resolver, found, optional_companions)._replace(latest=latest)

    return answer(settings, selection, question, needs_crawl=True)


def _nearest(resolver: Resolver, blocked: Blocked) -> Resolution | Blocked:
    for distance in sorted(range(-NEAREST_DAYS, NEAREST_DAYS + 1), key=abs):
        if isinstance(found := resolver.on(blocked.no_set.date + distance * ONE_DAY), Resolution):
            return found
    day = blocked.before or blocked.after
    return resolver.explained(day) if day else blocked


def resolved_set_of(
    resolver: Resolver, found: Resolution, optional_companions: Iterable[str]
) -> ResolvedSet:
    chosen = {record.wheel.package: record for record in found.records}
    extra: dict[str, Record | None] = {}
    for name in (name for name in optional_companions if name not in chosen):
        wider = resolver.with_package(name).on(found.date)
        records = (
            {r.wheel.package: r for r in wider.records} if isinstance(wider, Resolution) else {}
        )
        extra[name] = (
            records[name] if records and records.get("torch") == chosen.get("torch") else None
        )
    known = filter(None, map(resolver.candidates.pins, found.records))
    pinned = {pin.name: pin.exact for pins in known for pin in pins.applicable if pin.exact}
    return ResolvedSet(found, extra, pinned)


def optional_companions_for(extra_requirements: ExtraRequirements) -> tuple[str, ...]:
    entries = (
        line.entry
        for line in (*extra_requirements.lines, *extra_requirements.reported)
        if not line.is_constraint
    )
    has_others = any(
        not entry or entry.limit.package not in extra_requirements.companions for entry in entries
    )
    return COMPANIONS if has_others else ()


def spec_for(
    settings: Settings, resolved: ResolvedSet, extra_requirements: ExtraRequirements
) -> InstallSpec:
    """Whatever the user's files say of the nightlies, or of what those pin, gives way."""
    standing = (
        read_requirements(name, constraints=True, settings=settings).lines
        for name in standing_constraints()
    )
    lines = list(_without_nightlies(chain(extra_requirements.lines, *standing), resolved))
    url_of = partial(_url_to_install, asked_index(settings))
    nightlies = {record.wheel.package: url_of(record) for record in resolved.found.records}
    return InstallSpec(
        nightlies=nightlies,
        find_links=[_with_login(asked_index(settings), url) for url in resolved.found.find_links],
        others=[line.text for line in lines if not line.is_constraint],
        constraints=[line.text for line in lines if line.is_constraint],
        optional_companions={
            name: record and url_of(record) for name, record in resolved.optional_companions.items()
        },
        published_by=resolved.found.date if extra_requirements.as_of_day else None,
        extras={
            name: extras for name, extras in extra_requirements.extras.items() if name in nightlies
        },
        reported=extra_requirements.reported,
    )


def _url_to_install(index: IndexAddress | None, record: Record) -> str:
    url = _with_login(index, record.wheel.url)
    return f"{url}#sha256={record.sha256}" if record.sha256 else url


def _with_login(index: IndexAddress | None, url: str) -> str:
    """The index's password goes to its own host alone."""
    if not (index and index.credentials and url.startswith(f"{origin_of(index.root)}/")):
        return url
    login = ":".join(quote(part, safe="") for part in index.credentials)
    return url.replace("://", f"://{login}@", 1)


def _without_nightlies(lines: Iterable[Line], resolved: ResolvedSet) -> Iterator[Line]:
    records = (*resolved.found.records, *filter(None, resolved.optional_companions.values()))
    versions = {
        **resolved.pinned,
        **{record.wheel.package: record.wheel.version for record in records},
    }
    has_triton = any(map(is_triton, versions))
    for line in lines:
        name, specifier = line.entry.limit if line.entry else ("", "")
        is_toolkit = "cuda-toolkit" in resolved.pinned and re.match("nvidia-(cu|nv|npp)", name)
        is_other_triton = is_triton(name) and (has_triton or name != "triton" or "+" in specifier)
        if not (name in versions or is_other_triton or is_toolkit):
            yield line
        elif not (name in versions and satisfies(versions[name], specifier)):
            _log_set_aside(name + specifier, line.source)


def without_damaged_wheels(
    settings: Settings, resolved: ResolvedSet, spec: InstallSpec
) -> InstallSpec:
    """Check the order's kept wheels, and take the index's copy of any that is damaged."""

    def sound_url(record: Record, url: str) -> str:
        if not url.startswith("file:"):
            return url
        return _url_to_install(asked_index(settings), checked(record))

    records = {record.wheel.package: record for record in resolved.found.records}
    nightlies = {name: sound_url(records[name], url) for name, url in spec.nightlies.items()}
    optional_companions = dict(spec.optional_companions)
    for name, url in spec.optional_companions.items():
        if url and (record := resolved.optional_companions[name]):
            with suppress(DamagedWheelError):  # It matters only if the installer needs it.
                optional_companions[name] = sound_url(record, url)
    return spec._replace(nightlies=nightlies, optional_companions=optional_companions)


def install_spec(
    settings: Settings,
    installer: Installer,
    into: Interpreter,
    resolved: ResolvedSet,
    spec: InstallSpec,
) -> None:
    """Install the order. If a hash is wrong, try once more with what the index declares now."""
    spec = without_damaged_wheels(settings, resolved, spec)
    try:
        installer.install(into, spec)
    except HashMismatchError:
        records = [
            r for r in (*resolved.found.records, *resolved.optional_companions.values()) if r
        ]
        now = run_until_stopped(declared_hashes(settings, [r for r in records if not r.is_kept]))
        replaced = [r for r in records if r.sha256 and now.get(r.path, r.sha256) != r.sha256]
        if not replaced:
            raise
        urls = {}
        for record in replaced:
            log.info(f"Note: the index has replaced {record.wheel.filename}.")
            fresh = record._replace(sha256=now[record.path])
            urls[record.wheel.package] = _url_to_install(asked_index(settings), fresh)
        nightlies = {name: urls.get(name, url) for name, url in spec.nightlies.items()}
        optional_companions = {
            name: urls.get(name, url) for name, url in spec.optional_companions.items()
        }
        installer.install(
            into, spec._replace(nightlies=nightlies, optional_companions=optional_companions)
        )


def create_environment(
    settings: Settings,
    environment: PrivateEnvironment,
    base: Interpreter,
    resolved: ResolvedSet,
    spec: InstallSpec,
    *,
    installer: str | None,
    cache: Path,
    log_file: IO[bytes] | None = None,
) -> Interpreter:
    """Make a private environment that holds the order, and what it can of a report's packages."""
    with open_installer(
        installer, log_file=log_file, cache=cache, scratch_in=environment.folder
    ) as tool:
        try:
            tool.create(environment.venv, base)
            interpreter = inspect_environment(environment.python)
            tool.prepare(interpreter, spec)
            install_spec(settings, tool, interpreter, resolved, spec)
            spec = _add_reported(settings, tool, interpreter, resolved, spec)
        finally:
            # uv's cache records such a URL too.
            tool.forget((*spec.nightlies, *spec.optional_companions, *environment.redact_origins()))
    installed = interpreter.installed
    ours = (name for name in (*spec.nightlies, *spec.optional_companions) if name in installed)
    held = [f"{name}=={installed[name].version}" for name in ours]
    held += (line for line in spec.constraints if redact(line) == line)  # No password is stored.
    write_requirements(environment.constraints, held)
    point_out_changes(interpreter, spec)
    return interpreter


def _add_reported(
    settings: Settings,
    installer: Installer,
    into: Interpreter,
    resolved: ResolvedSet,
    spec: InstallSpec,
) -> InstallSpec:
    """Install a report's packages together, or else each that can be. Return the wider order."""
    asked = {entry.limit.package for line in spec.others if (entry := Line(line, "").entry)}
    unasked = (
        line for line in spec.reported if line.entry and line.entry.limit.package not in asked
    )
    lines = list(_without_nightlies(unasked, resolved))
    # NVIDIA's libraries for another CUDA would overwrite those that this torch has brought.
    left_out = [line for line in lines if line.text.startswith(("nvidia-", "torch=="))]
    groups = [[line for line in lines if line not in left_out]]
    while groups and (group := groups.pop(0)):
        wider = spec._replace(others=[*spec.others, *(line.text for line in group)])
        try:
            installer.install(into, wider)
            spec = wider
        except InstallError:
            groups += ([line] for line in group if len(group) > 1)
            left_out += group if len(group) == 1 else []
    for line in left_out:
        name, _, version = line.text.partition("==")
        if name not in into.installed or into.installed[name].version != version:
            log.info(f"Note: {line.text}, from {line.source}, could not be installed.")
    return spec


def point_out_changes(interpreter: Interpreter, spec: InstallSpec) -> None:
    """What the installer did for other packages, which nobody asked for by name."""
    if not spec.others:
        return
    installed = interpreter.installed
    ours = {name for name in (*spec.nightlies, *spec.optional_companions) if name in installed}
    for name in sorted(ours - spec.nightlies.keys()):
        log.info(f"Note: {name} is needed too, so its nightly is added: {installed[name].version}.")
    for name in sorted(installed.keys() - ours):
        for pin in pins_for(installed[name].requires, interpreter.markers).applicable:
            if pin.name in ours and not pin.accepts(installed[pin.name].version):
                _log_set_aside(str(pin), name)


def _log_set_aside(requirement: str, source: str) -> None:
    log.info(f"Note: {requirement}, from {source}, is set aside in favour of the nightly.")


def no_set_error(why: NoLatest) -> CrawlerError:
    return blocked_error(why) if isinstance(why, Blocked) else no_latest_error(why)


def set_notes(resolved: ResolvedSet) -> Iterator[str]:
    yield from latest_notes(resolved.latest) if resolved.latest else ()
    yield from warnings_of(resolved.found)
