"""Narrow a selection to the pins that someone typed, or that a text of theirs has."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import dropwhile, product
from typing import NamedTuple

import packaging.requirements
from packaging.requirements import InvalidRequirement

from crawler.catalog.reader import Reader
from crawler.manifests.mentions import MAX_MENTIONS_BYTES, Mentions, find_mentions, other_builds_in
from crawler.manifests.requirements import ParsedRequirement
from crawler.manifests.requirements_file import is_requirements, joined_lines, read_requirements
from crawler.manifests.user_text import clean_pasted, read_user_text
from crawler.model import log
from crawler.model.errors import InputError
from crawler.model.metadata import applies
from crawler.model.names import WheelPath, local_version, normalize_name, public_version
from crawler.model.packages import KNOWN_NIGHTLIES, VARIANT_NEUTRAL_PACKAGES, is_triton
from crawler.model.requirements import Requirement
from crawler.model.selection import Selection
from crawler.model.selectors import tidy_value
from crawler.model.settings import Settings
from crawler.model.tags import Tags, platform_of_tag, pythons_built_for
from crawler.model.target import (
    marker_environment,
    platforms_for,
    pythons_for,
    running_platform,
    running_python,
)
from crawler.model.variants import AUTO, plain_variant

_MAX_OTHER_BUILDS = 5
_VERSION = r"\d[\w.+!]{0,80}\w"
_DEPENDS = re.compile(
    rf"(?<![\w.-])([\w.-]{{1,60}})(?: |==)({_VERSION})"
    rf" (?:depends on|requires) torch ?==({_VERSION})"
)
_ASKED = re.compile(
    rf"(?:user requested(?: \(constraint\))?|you require|depends on|you have)"
    rf" torch(?: ?==| )({_VERSION})"
)
_HEADINGS = re.compile(r"conflict|No solution found|which is incompatible")


def with_pasted(
    settings: Settings,
    selection: Selection,
    arguments: Sequence[str],
    files: Sequence[str],
    has_day: bool,
) -> tuple[Selection, dict[str, str]]:
    """Narrow the selection by these words and files, and also return each file's text.

    The selection has its days set only if the pins give one.
    """
    nightlies = nightly_packages(settings)
    found, texts = read_mentions(arguments, files, nightlies)
    has_torch = has_day or any(pin.name == "torch" for pin in found.pins)
    needed = () if has_torch else ("torch",) if found else nightlies
    name_other_builds(texts.values(), nightlies, refused=needed)
    if not (found or has_day):
        raise InputError(
            f"{' and '.join('standard input' if name == '-' else name for name in files)} names no"
            " PyTorch nightly, such as torch==2.10.0.dev20251101. Give a day, or a release: 2.9"
        )
    return _narrowed(selection, found, has_day), texts


def name_other_builds(
    texts: Iterable[str], nightlies: Collection[str], refused: Collection[str]
) -> None:
    """Say which builds in the texts are other makers'. One of a `refused` package is an error."""
    builds = dict.fromkeys(build for text in texts for build in other_builds_in(text, nightlies))
    if fatal := [build for build in builds if build.package in refused]:
        raise InputError(f"{fatal[0]} This tool can neither find nor move it.")
    for build in list(builds)[:_MAX_OTHER_BUILDS]:
        log.info(str(build))


def read_mentions(
    arguments: Sequence[str],
    files: Sequence[str],
    nightlies: Collection[str],
    *,
    quiet: bool = False,
) -> tuple[Mentions, dict[str, str]]:
    """Find the nightlies that words and files name, and also return each file's text."""
    found = Mentions()
    for argument in arguments:
        found.add(mentions_in_argument(argument, nightlies))
    texts = {name: read_user_text(name, MAX_MENTIONS_BYTES).text for name in files}
    for name, text in texts.items():
        if is_requirements(text):
            found.add(_mentions_in_requirements(name, text, nightlies, follow=not found))
        elif conflict := find_conflict(text, nightlies):
            if not quiet:
                log.info(
                    f"The conflict: {conflict.package} {conflict.version} pins"
                    f" torch=={conflict.needs}, not {conflict.torch}. Keeping that torch,"
                    f" with the {conflict.package} that was built for it."
                )
            found.add(conflict.mentions)
        else:
            found.add(mentions_in(name, text, nightlies))
    return found, texts


def _mentions_in_requirements(
    name: str, text: str, nightlies: Collection[str], *, follow: bool
) -> Mentions:
    """Read a requirements file as pip does, as one set with the files that it includes."""
    found = mentions_in(name, joined_lines(text), nightlies)
    if not follow:
        return found
    read = read_requirements(name, text)
    requirements = (line.requirement for line in read.lines if not line.is_constraint)
    required = {"torch", *(req.name for req in requirements if req)}
    for (other, is_constraint), own in sorted(read.texts.items(), key=lambda item: item[0][1]):
        more = mentions_in(other, joined_lines(own), nightlies)
        if is_constraint and found:  # A shared constraints file may be for another day.
            pinned = {pin.name for pin in found.pins if pin.version}
            more.pins = [pin for pin in more.pins if pin.name in required - pinned]
            has_variant = found.variants or any(pin.variant for pin in found.pins)
            more = Mentions(more.pins, [] if has_variant else more.variants)
        found.add(more)
    return found or mentions_in(name, text, nightlies)  # `#` may be a heading, or a prompt.


def nightly_packages(settings: Settings) -> set[str]:
    with Reader(settings.db) as reader:
        return {*KNOWN_NIGHTLIES, *reader.dated_packages()}


def mentions_in(name: str, text: str, nightlies: Collection[str]) -> Mentions:
    try:
        return find_mentions(text, nightlies)
    except InputError as error:
        raise InputError(f"cannot use {name}: {error}") from None


def mentions_in_argument(argument: str, nightlies: Collection[str]) -> Mentions:
    """Parse a typed pin, even of a package that is not known to have nightlies."""
    with suppress(InvalidRequirement):
        wanted = packaging.requirements.Requirement(tidy_value(argument))
        requirement = Requirement(normalize_name(wanted.name), str(wanted.specifier))
        nightlies = {*nightlies, requirement.name}
        if requirement.specifier and not (
            requirement.version and find_mentions(argument, nightlies).pins
        ):
            return Mentions([ParsedRequirement(requirement.name, requirement.specifier)])
    if not (found := find_mentions(argument, nightlies)):
        raise InputError(f"{argument!r} is not a package, a day, a pin or a nightly wheel's name")
    return found


def _narrowed(selection: Selection, found: Mentions, has_day: bool) -> Selection:
    selection = _with_target_of_files(selection, [pin.wheel for pin in found.pins if pin.wheel])
    pins = _applicable(found.pins, selection)
    variants = _variants(selection.variants, pins, found.variants)
    constraints = _constraints([pin for pin in pins if _binding_variant(pin) in (None, *variants)])
    exact = {requirement.name: day for requirement in constraints if (day := requirement.day)}
    days = list(exact.values())[:1] if "torch" not in exact else [exact["torch"]]
    if not exact and len(days := [] if has_day else found.days) > 1:
        raise InputError(f"Two days are named: {days[0]} and {days[1]}. Give one with --date.")
    # The package whose pin has the date goes first. triton follows torch, so it only constrains.
    first = ["torch"] if "torch" in exact else list(exact)[:1]
    pinned = [requirement.name for requirement in constraints if not is_triton(requirement.name)]
    packages = tuple(dict.fromkeys((*first, *selection.packages, *pinned)))
    selection = selection._replace(variants=variants, constraints=constraints)
    return selection.of(
        *packages or (() if days else (requirement.name for requirement in constraints))
    ).on(next(iter(days), None))


def _with_target_of_files(selection: Selection, wheels: list[WheelPath]) -> Selection:
    """Take the Pythons and platforms from the named wheels, unless they were given.

    A lock file names wheels for many machines, and then this one is meant, if it is there.
    """
    pythons = pythons_built_for(Tags(w.python, w.abi, w.platform) for w in wheels)
    built = filter(None, (platform_of_tag(wheel.platform) for wheel in wheels))
    machines = list(dict.fromkeys(platform.machine for platform in built))
    if len(pythons) > 1 and running_python().series in pythons:
        pythons = []
    if len(machines) > 1 and running_platform().machine in machines:
        machines = []
    return selection._replace(
        pythons=selection.pythons or tuple(pythons),
        platforms=selection.platforms or tuple(machines),
    )


def _applicable(pins: list[ParsedRequirement], selection: Selection) -> list[ParsedRequirement]:
    """Keep the pins whose markers hold on the selected targets, or all if none does."""
    if not any(pin.marker for pin in pins):
        return pins
    targets = product(pythons_for(selection), platforms_for(selection))
    environments = [marker_environment(*target) for target in targets]
    return [pin for pin in pins if any(applies(pin.marker, one) for one in environments)] or pins


def _binding_variant(pin: ParsedRequirement) -> str | None:
    return None if pin.name in VARIANT_NEUTRAL_PACKAGES else pin.variant


def _variants(
    given: tuple[str, ...], pins: list[ParsedRequirement], of_text: list[str]
) -> tuple[str, ...]:
    own = list(dict.fromkeys(filter(None, map(_binding_variant, pins))))
    mentioned = list(dict.fromkeys((*own, *of_text)))
    if given in ((), (AUTO,)):
        if len(mentioned) > 1:
            raise InputError(f"Two variants are named: {' and '.join(mentioned)}. Give --variant.")
        return tuple(mentioned) or given
    if (own and not set(own) & set(given)) or (mentioned and not set(mentioned) & set(given)):
        raise InputError(
            f"Two variants are named: {(own or mentioned)[0]}, and {given[0]} by --variant."
        )
    return tuple(dropwhile(lambda variant: mentioned and variant not in mentioned, given))


def _constraints(pins: list[ParsedRequirement]) -> tuple[Requirement, ...]:
    exact: dict[str, Requirement] = {}
    ranges = [pin.bare for pin in pins if not pin.version]
    for pin in pins:
        if not (version := pin.version):
            continue
        package = pin.name
        # The variant carries a plain local part, and some of its wheels have none.
        if plain_variant(local_version(version)) == local_version(version):
            version = public_version(version)
        other = (exact[package].version or "") if package in exact else version
        if public_version(other) != public_version(version) and not is_triton(package):
            raise InputError(f"Two versions of {package} are named: {other} and {version}.")
        exact[package] = Requirement(package, f"=={max(other, version, key=len)}")
    return tuple(dict.fromkeys((*exact.values(), *ranges)))


class Conflict(NamedTuple):
    """A companion that pins another torch than the one wanted, as an installer reported it."""

    torch: str  # The version that is wanted.
    package: str
    version: str
    needs: str  # The torch that it pins.
    mentions: Mentions  # That torch, and the companions without their versions.


def find_conflict(text: str, nightlies: Collection[str]) -> Conflict | None:
    """Read a conflict out of pip's or uv's error message, if the text is one."""
    if not _HEADINGS.search(text):
        return None
    unwrapped = " ".join(clean_pasted(text).split())  # uv wraps its lines.
    dependents = [
        (normalize_name(name), version, needs)
        for name, version, needs in _DEPENDS.findall(unwrapped)
        if normalize_name(name) in nightlies
    ]
    # With no torch asked for, two companions differ, and the first has its way.
    wanted = [*_ASKED.findall(_DEPENDS.sub("", unwrapped)), *(needs for _, _, needs in dependents)]
    torch = next((one for one in wanted if Requirement("torch", f"=={one}").day), "")
    clash = next((d for d in dependents if public_version(d[2]) != public_version(torch)), None)
    if not (torch and clash):
        return None
    mentioned = find_mentions(text, nightlies)
    own = Requirement("torch", f"=={public_version(torch)}")
    pins = [
        pin
        for pin in mentioned.pins
        if pin.name == "torch" and public_version(pin.version or "") == own.version
    ]
    variants = [*mentioned.variants, *filter(None, (pin.variant for pin in mentioned.pins))]
    companions = dict.fromkeys(ParsedRequirement(name) for name, _, _ in dependents)
    mentions = Mentions(
        [*(pins or [ParsedRequirement(own.name, own.specifier)]), *companions],
        list(dict.fromkeys(variants)),
    )
    return Conflict(torch, *clash, mentions)
