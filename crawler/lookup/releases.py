"""Look up the wheels of a release or a channel, and tell what it proves if there are none."""

import re
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain

from crawler.lookup.answer import LookupContext, need_fresh_pages, open_catalog
from crawler.lookup.wheels import Matches
from crawler.model.absence import PROGRAM, error_for
from crawler.model.days import moment_of, now
from crawler.model.errors import CannotTellError, CrawlerError
from crawler.model.names import normalize_name, public_version, version_key
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.wheel import Record, Wheel

_DAY = 24 * 3_600_000
_EXACT_PIN = re.compile(r"([\w.-]+)\s*\(?\s*==\s*([\w.!]+)")
_ONLINE = "Try: --online, which fetches what the catalog lacks"


@contextmanager
def look_up_releases(
    settings: Settings, selection: Selection, *, latest: bool = False
) -> Iterator[Matches]:
    """Find the matching wheels, or with `latest`, those of the highest version that has any."""
    question = partial(_look_up, selection=selection, latest=latest)
    with open_catalog(settings, selection, question) as context:
        yield question(context)


def _look_up(context: LookupContext, selection: Selection, latest: bool) -> Matches:
    reader = context.reader
    need_fresh_pages(context, selection.of(*selection.packages or ("torch",)))
    if latest:
        selection = selection._replace(
            release=next(reversed(reader.release_versions(selection)), None)
        )
    if selection.release or latest:
        selection = selection.of(*selection.packages or ("torch",))
    found: list[Iterator[Wheel]] = []
    errors, notes = [], []
    for part in _parts(context, selection):
        if isinstance(part, CrawlerError):
            errors.append(part)
        elif first := next(wheels := reader.wheels(part), None):
            found.append(chain([first], wheels))
            if not context.evidence.pages_read_at(part):
                notes.append(f"There may be more: {_unread(context, part)}")
        else:
            errors.append(_absence(context, part))
        # The first package gives the release, so the others mean nothing without it.
        if selection.release and not found:
            break
    if not (selection.packages or reader.root_links(selection.channel)):
        notes.append(
            "The catalog has only the packages that commands have needed. For all of them:"
            f" {PROGRAM} crawl --channel {selection.channel}"
        )
    if found:
        return Matches(chain(*found), caveats=(*map(str, errors), *notes))
    return Matches(iter(()), max(errors, key=lambda one: isinstance(one, CannotTellError)))


def _parts(context: LookupContext, selection: Selection) -> Iterator[Selection | CrawlerError]:
    """Split a selection by package. With a release, a companion has the versions tied to it."""
    if not selection.packages:
        yield selection
    constrained = {constraint.name for constraint in selection.constraints}
    for package in selection.packages:
        own = selection.of(package)
        if package == selection.first_package:
            yield own
        elif package in constrained or not selection.release:
            yield own._replace(release=None)
        else:
            yield from _tied_parts(context, selection, own._replace(release=None))


def _tied_parts(
    context: LookupContext, release: Selection, companion: Selection
) -> Iterator[Selection | CrawlerError]:
    """Yield the companion's versions that pin the release, or that the release pins."""
    name, package = release.first_package, companion.first_package
    wanted = version_key(release.release or "")
    if not (samples := _one_for_each_build(context, companion)):
        yield _absence(context, companion)
        return
    own = [one for one in _one_for_each_build(context, release.of(name)) if _key(one) == wanted]
    tied = {version for record in own for version in _pins(context, record, package)}
    for record in samples:
        if wanted in map(version_key, _pins(context, record, name)):
            tied.add(public_version(record.wheel.version))
    if tied:
        yield from (companion._replace(release=one) for one in sorted(tied, key=version_key))
        return
    # All builds of a version pin alike, but only some builds of torch pin a triton.
    read = {_key(record) for record in samples if record.metadata_id}
    unread = {_key(record): record for record in samples if _key(record) not in read}
    lacking = [*unread.values(), *(record for record in own if not record.metadata_id)]
    context.gaps.metadata.update(record.path for record in lacking)
    subject = f"which {package} goes with {name} {release.release}"
    if lacking:
        step = "" if context.gaps.were_tried else _ONLINE
        yield error_for(False, f"Cannot tell {subject}: some metadata is unread.", step)
    else:
        yield error_for(True, f"No exact pin tells {subject}. `{PROGRAM} resolve` chooses one.")


def _one_for_each_build(context: LookupContext, selection: Selection) -> list[Record]:
    """Return a wheel of each full version, by preference one whose metadata has been read."""
    records = sorted(
        context.reader.records(selection),
        key=lambda one: (bool(one.metadata_id), "linux" in one.wheel.platform),
    )
    return list({record.wheel.version: record for record in records}.values())


def _key(record: Record) -> object:
    return version_key(public_version(record.wheel.version))


def _pins(context: LookupContext, record: Record, package: str) -> list[str]:
    """Return the public versions of a package that a wheel pins exactly."""
    if not record.metadata_id:
        return []
    pins = map(_EXACT_PIN.match, context.reader.dependencies(record.metadata_id).requires)
    return [pin[2] for pin in pins if pin and normalize_name(pin[1]) == package]


def _absence(context: LookupContext, selection: Selection) -> CrawlerError:
    """Explain why no wheel of one package, or of the whole channel, matches."""
    reader, channel, package = context.reader, selection.channel, selection.first_package
    if not (read_at := context.evidence.pages_read_at(selection)):
        return error_for(False, f"Cannot tell: {_unread(context, selection)}")
    whole = Selection(packages=(package,), channel=channel)
    versions, release = reader.release_versions(whole), selection.release
    keys = list(map(version_key, versions))
    if not release or version_key(release) in keys:
        subject = " ".join(filter(None, (package, release))) if selection.packages else "wheel"
        built = sorted(
            {one.variant or "any" for one in reader.wheels(whole._replace(release=release))}
        )
        hint = f"Its variants: {', '.join(built)}." if release and selection.variants else ""
        return error_for(True, f"The {channel} channel lists no matching {subject}.", hint)
    place, day = bisect(keys, version_key(release)), moment_of(read_at).date()
    nearest = " and ".join(versions[max(0, place - 1) : place + 1])
    hints = [f"Nearest in the {channel} channel: {nearest}." if nearest else ""]
    candidates = reader.release_versions(whole._replace(channel="test"))
    if channel == "stable" and version_key(release) in map(version_key, candidates):
        hints.append(f"The test channel has a candidate of it: {release}rc.")
    # A page speaks only for the time when it was read, and one of a variant only for that variant.
    is_whole = context.evidence.pages_read_at(whole)
    if not is_whole:
        variants = ", ".join(selection.variants)
        return error_for(
            True, f"The {channel} channel has no {package} {release} for {variants}.", *hints
        )
    if now() - read_at > _DAY and not _is_superseded(release, versions):
        verdict = (
            f"Cannot tell: the {channel} channel had no {package} {release} when read on {day}."
        )
        return error_for(False, verdict, *hints, "" if context.gaps.were_tried else _ONLINE)
    if channel == "test":
        return error_for(True, f"The test channel has no candidate of {package} {release}.", *hints)
    return error_for(True, f"{package} {release} was never released.", *hints)


def _is_superseded(version: str, released: list[str]) -> bool:
    """Tell whether a later series is out, after which no more of this version's comes."""
    return bool(released) and version_key(released[-1])[1][:2] > version_key(version)[1][:2]


def _unread(context: LookupContext, selection: Selection) -> str:
    page = f"the {selection.channel} channel's page of {selection.first_package}"
    if context.gaps.were_tried:
        return f"{page} could not be read."
    crawl = f"{PROGRAM} crawl --channel {selection.channel}"
    return f"the catalog has not read {page}. Try --online, or: {crawl}"
