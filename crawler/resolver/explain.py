"""Why a wheel was chosen, and why a day has no set."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Sequence
from itertools import groupby

from crawler.model.absence import (
    Absence,
    Retirement,
    advice,
    command_for,
    error_for,
    never_built,
    other_pythons,
)
from crawler.model.days import Span, describe_age, describe_days
from crawler.model.errors import CannotTellError, CrawlerError, NotFoundError
from crawler.model.selection import spanning
from crawler.model.sets import Choice, PinChange, WheelSet
from crawler.model.tags import Platform
from crawler.model.text import count
from crawler.resolver.days import Latest, NoCommonDay, NoLatest, NothingBuilt
from crawler.resolver.outcomes import (
    Absent,
    Blocked,
    Cause,
    Demand,
    Gone,
    NeedsPython,
    NoSet,
    Outcome,
    Pick,
    PinsAnother,
    Resolution,
    RuledOut,
    Unconfirmed,
    Unverified,
    in_doubt,
)

_BUILD_GLIBC = (2, 28)  # A wheel with a bare tag may need the C library that it was built on.
UNREAD_METADATA = "The metadata is unread or unreadable; --online fetches what is missing."


def wheel_set(found: Resolution) -> WheelSet:
    return WheelSet(
        date=found.date,
        variant=found.target.variant,
        python=str(found.target.python),
        platform=str(found.target.platform),
        choices=tuple(Choice(pick.record.wheel, _basis(pick, found.date)) for pick in found.picks),
        verified=not found.unverified,
        warnings=tuple(warnings_of(found)),
        find_links=found.find_links,
    )


def require(outcome: Resolution | Blocked) -> Resolution:
    if isinstance(outcome, Blocked):
        raise blocked_error(outcome)
    return outcome


def require_latest(outcome: Latest | NoLatest) -> Latest:
    if not isinstance(outcome, Latest):
        raise no_latest_error(outcome)
    return outcome


def no_latest_error(why: NoLatest) -> CrawlerError:
    match why:
        case Blocked():
            return blocked_error(why, "No day in the catalog has a complete set. For example:")
        case NothingBuilt():
            return _nothing_built_error(why)
        case NoCommonDay():
            return NotFoundError(
                "No day in the catalog has a complete set for all of these targets."
            )


def _nothing_built_error(nothing: NothingBuilt) -> CrawlerError:
    target, absence, pythons, too_new = nothing
    why = other_pythons(pythons)
    if absence.ground == "never built":
        why = f" {never_built(absence.selection)}."
    elif too_new:
        why = f" Its builds need {_system(too_new)}."
    package = absence.selection.first_package
    known = f"The catalog knows no such {package} for {target}.{why}"
    return error_for(absence.is_certain, known, "" if why else advice(absence.remedy))


def blocked_error(blocked: Blocked, heading: str = "") -> CrawlerError:
    no_set, before, after, pythons, unverified = blocked
    verdict = "No set for" if no_set.is_certain else "Cannot tell for"
    works = "may work" if unverified else "work"
    nearest = f"Nearest days that {works}: {before or 'none'} before, {after or 'none'} after."
    if unverified:
        days = " and ".join(map(str, unverified))
        nearest += f" Unverified: {days}. `resolve --online` checks a day."
    return error_for(
        no_set.is_certain,
        heading,
        f"{verdict} {no_set.date} ({no_set.target}): {reason_of(no_set)}.{other_pythons(pythons)}",
        advice(no_set.remedy),
        nearest if before or after else "",
    )


def no_day_error(outcomes: Sequence[Outcome], hint: str = "") -> CrawlerError:
    days = describe_days(outcome.date for outcome in outcomes)
    unknown = {doubt.date for doubt in in_doubt(outcomes)}
    verdict = f"Cannot tell for {count(len(unknown), 'day')} of {days}."
    return error_for(not unknown, verdict if unknown else f"No day of {days} has a set.", hint)


def unread_error(packages: Sequence[str]) -> CrawlerError:
    return CannotTellError(f"Cannot tell the pins of {', '.join(packages)}. {UNREAD_METADATA}")


def latest_notes(latest: Latest) -> Iterator[str]:
    found, *_ = latest.sets
    yield f"The newest complete set is from {found.date}: {describe_age(found.date)}."
    if newer := latest.newer:
        yield f"{newer.date} may have one too: {reason_of(newer)}. {advice(newer.remedy)}"
    if retirement := latest.retirement:
        first, *_ = found.wheels
        yield describe_retirement(found.target.variant, first.package, retirement)


def describe_retirement(variant: str, package: str, retirement: Retirement) -> str:
    day = retirement.last_known
    if not retirement.is_certain:
        return f"{variant} may be retired, or its page stale: that has no {package} after {day}."
    if retirement.is_dated:
        return f"{variant} looks retired: its last {package} is from {day}, and others go on."
    return f"{variant} looks retired: it has no {package} now, but its last day is not known."


def range_notes(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """For each target, the days that were skipped and why, and the sets that have a warning."""
    for target in dict.fromkeys(outcome.target for outcome in outcomes):
        own = [outcome for outcome in outcomes if outcome.target == target]
        for _, alike in groupby(own, key=_likeness):
            first, *rest = alike
            days = Span(first.date, max(outcome.date for outcome in (first, *rest)))
            if isinstance(first, Resolution):
                yield from (f"{days}: {warning}" for warning in warnings_of(first))
            else:
                yield f"Skipped {days} ({target}): {reason_of(first, several=bool(rest))}."
        remedies = (doubt.remedy for doubt in in_doubt(own))
        if probes := [r.selection for r in remedies if r and r.action == "probe"]:
            yield f"To cover more days: {command_for('probe', spanning(probes))}"


def _likeness(outcome: Outcome) -> object:
    """Equal for days that one sentence can describe."""
    if isinstance(outcome, Resolution):
        return tuple(warnings_of(outcome))
    if isinstance(cause := outcome.cause, Absent):
        return outcome.package, outcome.later, cause.absence.is_certain, cause.demand, cause.too_new
    return outcome.package, outcome.later, cause


def reason_of(no_set: NoSet, *, several: bool = False) -> str:
    reason = _cause(no_set.package, no_set.cause, several)
    if no_set.later == "unread":
        return f"{reason}; a later {no_set.package} may fit, but its metadata has not been read"
    if no_set.later:
        return f"{reason}; a later one may fit, but the catalog does not cover {no_set.later}"
    return reason


def warnings_of(found: Resolution) -> Iterator[str]:
    if found.unverified:
        yield (
            f"This set is unverified ({_doubts(found.unverified)}): it is matched by date,"
            " and may lack a pinned package such as triton. `resolve --online` reads what it can."
        )
    if unchecked := [wheel.package for wheel in found.wheels if wheel.state == "unchecked"]:
        yield f"Unchecked, so the URL may be dead: {', '.join(unchecked)}."
    if replaced := [record.wheel.package for record in found.records if record.reuploaded]:
        yield f"Re-uploaded under the same name, so older copies may differ: {', '.join(replaced)}."
    if yanked := [record.wheel.package for record in found.records if record.yanked]:
        yield f"Yanked from the index, which usually means broken: {', '.join(yanked)}."
    for pick in found.picks:
        if pick.basis == "earlier":
            yield f"{pick.record.wheel.package} is not that day's: {_basis(pick, found.date)}."
    platform = found.target.platform
    if platform.system == "linux" and platform.release and platform.release < _BUILD_GLIBC:
        bare = [wheel for wheel in found.wheels if wheel.platform.startswith("linux_")]
        if names := ", ".join(wheel.package for wheel in bare):
            yield f"The bare linux tag declares no glibc, so {names} may not load on {platform}."


def describe_change(change: PinChange) -> tuple[str, str, str, str]:
    sides = (side or "any" for side in (change.before, change.after) if side is not None)
    return change.package, change.change, change.dependency, " -> ".join(sides)


def _basis(pick: Pick, day: dt.date) -> str:
    built = pick.record.wheel.date
    when = "built that day" if built == day else f"built on {built}"
    match pick.basis, pick.demand:
        case "pinned", Demand(by, pin):
            return f"{by} pins {pin}"
        case "tied", Demand(_, pin):
            return f"{when}, and pins {pin}"
        case "earlier", Demand(by, pin):
            return f"{when}, the nearest earlier that fits, as {by} needs only {pin}"
        case "untied", _:
            return f"{when}, and pins no exact version of the others"
        case "unread", _:
            return f"{when}; its metadata has not been read"
    return f"built on {built}"


def _cause(package: str, cause: Cause, several: bool) -> str:
    match cause:
        case Absent(absence, demand, too_new):
            wanted = f"{demand.by} pins {demand.pin}, but " if demand else ""
            if too_new:
                return f"{wanted}that day's {package} needs {_system(too_new)}"
            return wanted + _absent(package, absence, demand, several)
        case Gone(wheel):
            checked = f" (checked {wheel.checked_at:%Y-%m-%d})" if wheel.checked_at else ""
            return f"{package} {wheel.version} is gone from the index{checked}"
        case Unconfirmed(wheel):
            return f"only an import names {wheel.filename}, and the index did not confirm it"
        case RuledOut(wheel, Demand(by, pin)):
            return f"{by} pins {pin}, but that day's {package} is {wheel.version}"
        case PinsAnother(wheel, pin, chosen):
            return f"{package} {wheel.version} pins {pin}, not {chosen.version}"
        case NeedsPython(wheel, wanted):
            return f"{package} {wheel.version} needs Python {wanted}"
        case Unverified():
            return f"unverified, with {_doubts(cause)}"


def _absent(package: str, absence: Absence, demand: Demand | None, several: bool) -> str:
    if absence.ground == "undated":
        return f"{package} has no dated builds, and nothing pins it"
    if absence.ground == "never built":
        return never_built(absence.selection)
    if absence.ground == "page unread":
        return "the catalog has not read that package's page since"
    if not absence.is_certain:
        days = "them" if several and not demand else absence.selection.first
        return f"the catalog does not cover {days} for {package}"
    found = "the index has no such wheel" if demand else f"no {package} was built or found"
    return f"{found} for this target"


def _doubts(unverified: Unverified) -> str:
    doubts = [f"no metadata for {', '.join(unverified.unread)}"] if unverified.unread else []
    doubts += (f"{name} has a requirement that cannot be read" for name in unverified.unreadable)
    doubts += (f"no page is known for {name}" for name in unverified.unlocated)
    return "; ".join(doubts)


def _system(platform: Platform) -> str:
    name = {"manylinux": "glibc", "musllinux": "musl", "macosx": "macOS"}[platform.family]
    return f"{name} {'.'.join(map(str, platform.release))} or later"
