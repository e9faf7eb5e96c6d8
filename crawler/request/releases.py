"""Narrow a selection to the release that typed or pasted pins name."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from crawler.manifests.release_mentions import ReleaseMentions, find_release_mentions
from crawler.manifests.requirements import ParsedRequirement
from crawler.manifests.requirements_file import is_requirements, joined_lines, read_requirements
from crawler.model import log
from crawler.model.builds import Channel
from crawler.model.errors import InputError
from crawler.model.names import public_version
from crawler.model.packages import CORE_PACKAGES, is_triton
from crawler.model.selection import Selection
from crawler.model.target import platforms_for, pythons_for
from crawler.model.variants import AUTO
from crawler.request.channels import note_candidate_number, with_release
from crawler.request.conflicts import find_conflict
from crawler.request.pins import (
    applicable,
    binding_variant,
    constraints_of,
    variants_of,
    with_target_of_files,
)


def typed_releases(
    arguments: Sequence[str], packages: Collection[str]
) -> tuple[ReleaseMentions, list[str]]:
    """Return the release pins among some arguments, and the other arguments."""
    found, others = ReleaseMentions(), []
    for argument in arguments:
        own = find_release_mentions(argument, _without_triton(packages))
        if own.pins:
            found.add(own)
        else:
            others.append(argument)
    return found, others


def releases_in_files(texts: Mapping[str, str], packages: Collection[str]) -> ReleaseMentions:
    """Find the release pins in some files, with the ranges that a requirements file has."""
    found, packages = ReleaseMentions(), _without_triton(packages)
    for name, text in texts.items():
        try:
            if is_requirements(text):
                found.add(_in_requirements(name, text, packages))
            else:
                found.add(_in_prose(text, packages))
        except InputError as error:
            raise InputError(f"cannot use {name}: {error}") from None
    # Other companions come from the public registry, unless a variant shows that they did not.
    found.pins = [pin for pin in found.pins if pin.name in CORE_PACKAGES or pin.variant]
    return found


def _without_triton(packages: Collection[str]) -> set[str]:
    return {name for name in packages if not is_triton(name)}


def _in_prose(text: str, packages: Collection[str]) -> ReleaseMentions:
    found = find_release_mentions(text, packages)
    if conflict := find_conflict(text, packages, of_release=True):
        torch = find_release_mentions(f"torch=={conflict.torch}", packages).pins
        found.pins = torch and [*torch, *(p for p in conflict.mentions.pins if not p.specifier)]
        log.info(str(conflict))
    return found


def _in_requirements(name: str, text: str, packages: Collection[str]) -> ReleaseMentions:
    read, found = read_requirements(name, text), ReleaseMentions()
    lines = [(line.requirement, line.is_constraint) for line in read.lines if line.requirement]
    required = {"torch", *(wanted.name for wanted, is_constraint in lines if not is_constraint)}
    for (_, is_constraint), own in read.texts.items():
        more = find_release_mentions(joined_lines(own), packages)
        more.pins = [pin for pin in more.pins if pin.name in required or not is_constraint]
        found.add(more)
    ranges = (wanted for wanted, _ in lines if wanted.specifier and not wanted.version)
    found.add(ReleaseMentions([wanted for wanted in ranges if wanted.name in required]))
    return found


def with_release_pins(
    selection: Selection,
    typed: ReleaseMentions,
    written: ReleaseMentions,
    limits: Sequence[ParsedRequirement],
    channel: Channel | None,
) -> Selection:
    """Narrow the selection by the typed pins and ranges, and by the files' pins if those agree."""
    exact = [(pin.name, _version_of(pin)) for pin in typed.pins]
    if selection.release:
        exact.append(("torch", selection.release))
    found = ReleaseMentions(list(limits))
    found.add(typed)
    if _agrees(written, dict(exact)):
        found.add(written)
    if selection.release and found.pins:
        found.pins.insert(0, ParsedRequirement("torch", f"=={selection.release}"))
    selection = with_target_of_files(selection, [pin.wheel for pin in found.pins if pin.wheel])
    pins = _for_target(applicable(found.pins, selection), selection)
    variants = variants_of(selection.variants, pins, _variants_in_text(found, pins, selection))
    constraints = constraints_of([pin for pin in pins if binding_variant(pin) in (None, *variants)])
    names = [one.name for one in constraints if not is_triton(one.name)]
    versions = {one.name: public_version(one.version) for one in constraints if one.version}
    releases = [pin.name for pin in (*typed.pins, *written.pins) if pin.name in versions]
    # torch gives the release. With no pin of torch, a companion's does.
    first = ["torch"] if "torch" in versions else releases[:1] or names[:1]
    packages = dict.fromkeys((*first, *selection.packages, *names))
    selection = selection._replace(variants=variants, constraints=constraints)
    selection = selection.of(*packages or (one.name for one in constraints))
    if not (version := versions.get(selection.first_package)):
        return selection
    if found.has_candidate_number:
        note_candidate_number(version)
    if not channel and selection.channel == "test":
        found.channels.add("test")
    return with_release(selection, version, channel, found.channels)


def _version_of(pin: ParsedRequirement) -> str:
    return public_version(pin.version or "")


def _agrees(written: ReleaseMentions, typed: Mapping[str, str]) -> bool:
    """Tell whether the files are about the typed release. If not, it overrules them."""
    if not (typed and written.pins):
        return True
    own = [pin for pin in written.pins if pin.name in typed]
    if "torch" in typed and not any(pin.name == "torch" and pin.version for pin in own):
        return False
    return all(
        _version_of(pin) == typed[pin.name] if pin.version else pin.bare.accepts(typed[pin.name])
        for pin in own
    )


def _for_target(pins: list[ParsedRequirement], selection: Selection) -> list[ParsedRequirement]:
    """Drop a lock file's versions whose wheels are all for other machines or Pythons."""
    machines = tuple(platform.machine for platform in platforms_for(selection))
    target = selection._replace(pythons=tuple(pythons_for(selection)), platforms=machines)
    suits = {
        pin: target.accepts_tags(wheel.python, wheel.abi, wheel.platform)
        for pin in pins
        if (wheel := pin.wheel)
    }
    foreign = {pin.bare for pin in suits} - {pin.bare for pin in suits if suits[pin]}
    own = [pin for pin in pins if suits.get(pin, pin.bare not in foreign)]
    return own if {pin.name for pin in own} == {pin.name for pin in pins} else pins


def _variants_in_text(
    found: ReleaseMentions, pins: list[ParsedRequirement], selection: Selection
) -> list[str]:
    """Return what the other lines say of the variant, unless torch's pin or `--variant` says it."""
    is_given = selection.variants not in ((), (AUTO,))
    if is_given or any(pin.name == "torch" and pin.variant for pin in pins):
        return []
    if found.variants or any(map(binding_variant, pins)):
        return found.variants
    # The public registry's torch is a CUDA build only there, and libraries of several CUDAs are
    # left over from something else.
    is_linux = all(str(one.machine) == "linux_x86_64" for one in platforms_for(selection))
    if not (is_linux and len(found.library_variants) == 1):
        return []
    [variant] = found.library_variants
    log.info(f"Taking {variant}, as the versions of NVIDIA's libraries are that CUDA's.")
    return [variant]
