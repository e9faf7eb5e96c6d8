"""Find out why the pins of a failed command cannot be met, and which pins can."""

from __future__ import annotations

import datetime as dt
import re
import tomllib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from crawler.commands.revive.command_files import texts_of_command
from crawler.commands.revive.select_wheels import OfferedWheels, likely_target
from crawler.lookup.answer import LookupContext, answer, need_fresh_pages
from crawler.manifests.mentions import find_mentions
from crawler.model.days import EARLIEST_DAY, ONE_DAY, utc_today
from crawler.model.names import build_date, local_version, normalize_name, public_version
from crawler.model.packages import is_triton
from crawler.model.requirements import Requirement
from crawler.model.settings import Settings
from crawler.model.variants import variant_named_by
from crawler.request.pasted import nightly_packages
from crawler.resolver.resolution import Resolution
from crawler.resolver.resolver import Resolver
from crawler.resolver.unresolvable import Unresolvable

_MAX_HINTS = 3
_DAYS_SEARCHED = 3  # Either way. Beyond them, only what the catalog knows is suggested.
_DEV_PIN = re.compile(
    r"([\w.-]{1,60})(?:\[[\w, -]*])? ?== ?([\d.]{1,20}dev\d{5,12}(?:\+[\w.]*\w)?)\b"
)
# As pip and uv report that a stable companion needs a stable torch.
_RELEASE = re.compile(r"([\w-]{1,60})(?:[ <>=]+\d\S*)? depends? on torch==[\d.]+(?![\w.])")
_NOT_FOUND = re.compile(
    r"(?:distribution found for|no version of|not found in .{0,80}?\S+(?===)) ?\S+"
)


class UnmetPins(NamedTuple):
    """Pins that have no set, and the nearest set that works."""

    pins: list[Requirement]
    # A requirement here has no day: it is a release, or its date is mistyped.
    cause: Unresolvable | Requirement
    nearest: Resolution | None


class Diagnosis(NamedTuple):
    """What may explain a failed command."""

    unmet: UnmetPins | None
    not_offered: list[Requirement]  # Pins that only its output names.
    not_found: list[Requirement]  # Offered, but the installer says that it found none.
    own_index: list[tuple[str, str]]  # A uv project, and a nightly that it takes from one index.


def diagnose(
    settings: Settings, offered: OfferedWheels, command: Sequence[str], output: str
) -> Diagnosis:
    """Check the pins that a failed command and its output name."""
    nightlies, texts = nightly_packages(settings), dict(texts_of_command(command))
    named = _exact_pins(output, nightlies)
    # What a nightly depends on is not what the command asked for.
    asked = _exact_pins(re.sub(r"depends on \S+", "", output), nightlies)
    searched = [pin for pin in asked if pin.day in offered.days and _suits(pin, offered)]
    pins = _one_for_each_package(offered.pins, searched)
    misdated = _misdated(" ".join((output, *texts.values())), nightlies)
    releases = [
        Requirement(name, found[1])
        for name in sorted(set(_RELEASE.findall(output)).intersection(nightlies))
        if (found := re.search(rf"(?<![\w-]){name}(==[\d.]*\d)(?![\w.])", output))
    ]
    undated = (*misdated, *releases) if pins else misdated
    pins = list({pin.name: pin for pin in (*pins, *undated)}.values())
    unmet = _unmet(settings, offered, pins) if pins else None
    # An installer that backtracks names every listed version on its way.
    lacking = [pin for pin in named if not offered.wheels_for(pin)]
    if unmet:
        lacking = [pin for pin in lacking if pin in asked and pin not in searched]
    not_found = " ".join(_NOT_FOUND.findall(output))
    uses_uv = any(re.search(r"\buv\b", text) for text in texts.values())
    return Diagnosis(
        unmet,
        sorted(lacking, key=lambda pin: str(pin.day))[:_MAX_HINTS],
        [pin for pin in _exact_pins(not_found, nightlies) if offered.wheels_for(pin)],
        [one for one in _with_own_index(texts) if uses_uv and one[1] in nightlies],
    )


def _exact_pins(text: str, nightlies: Collection[str]) -> list[Requirement]:
    pins = find_mentions(text, nightlies).pins
    return list(dict.fromkeys(pin.bare for pin in pins if pin.day and not pin.wheel))


def _suits(pin: Requirement, offered: OfferedWheels) -> bool:
    return variant_named_by(local_version(pin.specifier)) in (None, offered.variant)


def _one_for_each_package(
    written: list[Requirement], printed: list[Requirement]
) -> list[Requirement]:
    """Choose one pin of each package. Where a script has several, its output shows which failed."""
    packages = [pin.name for pin in written]
    chosen: dict[str, Requirement] = {}
    for pin in (*(pin for pin in written if packages.count(pin.name) == 1), *printed):
        chosen.setdefault(pin.name, pin)
    return list(chosen.values())


def _misdated(text: str, nightlies: Collection[str]) -> list[Requirement]:
    pins = (
        Requirement(normalize_name(name), f"=={version}")
        for name, version in _DEV_PIN.findall(re.sub(r"(?m)^\s*#.*", "", text))
    )
    return [pin for pin in pins if pin.name in nightlies and not pin.day]


def _unmet(settings: Settings, offered: OfferedWheels, pins: list[Requirement]) -> UnmetPins | None:
    pins = sorted(pins, key=lambda pin: (pin.name != "torch", is_triton(pin.name)))
    packages = [pin.name for pin in pins]
    target = likely_target(offered.selection, offered.records)
    undated = next((pin for pin in pins if not pin.day), None)
    day = next((pin.day for pin in pins if pin.day), None)

    def question(context: LookupContext) -> UnmetPins | None:
        evidence, gaps = context.evidence, context.gaps
        cause: Unresolvable | Resolution | Requirement | None = undated
        if day and not undated:
            cause = Resolver(evidence, target, packages, gaps, constraints=pins).on(day)
        if cause is None or isinstance(cause, Resolution):
            return None
        need_fresh_pages(context, offered.selection.of(*packages).on(None))
        resolver = Resolver(evidence, target, packages, gaps)
        meant = [day] if day else _days_one_digit_from(pins[0])
        return UnmetPins(pins, cause, _nearest(context, resolver, meant))

    return answer(settings, offered.selection, question)


def _days_one_digit_from(pin: Requirement) -> list[dt.date]:
    """Return the days that a date with one digit too many or too few may mean, newest first."""
    _, _, digits = public_version(pin.specifier).rpartition("dev")
    places = range(len(digits) + 1)
    stamps = {digits[:n] + digits[n + 1 :] for n in places}
    stamps |= {f"{digits[:n]}{digit}{digits[n:]}" for n in places for digit in range(10)}
    days = filter(None, (build_date("", f"0.dev{stamp}") for stamp in stamps))
    past = sorted((day for day in days if EARLIEST_DAY <= day <= utc_today()), reverse=True)
    # A digit too many at the end leaves the date itself whole.
    return sorted(past, key=lambda day: not digits.startswith(f"{day:%Y%m%d}"))[:_MAX_HINTS]


def _nearest(context: LookupContext, resolver: Resolver, meant: list[dt.date]) -> Resolution | None:
    """Return the set of a day that was meant, or else of the day closest to the first of them."""
    centre = next(iter(meant), utc_today())
    distances = sorted(range(-_DAYS_SEARCHED, _DAYS_SEARCHED + 1), key=abs)
    close = (centre + distance * ONE_DAY for distance in distances)
    day = resolver.first_working(day for day in chain(meant, close) if day <= utc_today())
    if not day:
        with context.gaps.ignoring():
            day = resolver.first_working(sorted(resolver.days(), key=lambda d: abs(d - centre)))
        # Asked again, so that what this one set lacks is fetched.
        resolver = Resolver(resolver.evidence, resolver.target, resolver.packages, context.gaps)
    found = resolver.on(day) if day else None
    return found if isinstance(found, Resolution) else None


def _with_own_index(texts: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each project and package that `tool.uv.sources` gives an index.

    uv ignores find-links for such a package.
    """
    projects = [Path(name) for name in texts if name.endswith("pyproject.toml")]
    projects += (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    for path in {path.resolve(): path for path in reversed(projects)}.values():
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            sources = tomllib.loads(path.read_text("utf-8-sig"))["tool"]["uv"]["sources"]
            for name, source in sources.items():
                if any("index" in one for one in (source if type(source) is list else [source])):
                    yield str(path), normalize_name(name)
