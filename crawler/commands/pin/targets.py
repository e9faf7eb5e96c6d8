"""The set that a file's pins come to, on each Python and platform that they were built for."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

from crawler.catalog.evidence import Evidence
from crawler.catalog.reader import Reader
from crawler.commands.pin.pin_file import PinFile, PinOptions
from crawler.lookup.answer import Inquiry
from crawler.manifests.requirements import ParsedRequirement
from crawler.model.errors import InputError
from crawler.model.names import local_version
from crawler.model.packages import TORCH_FAMILY, VARIANT_NEUTRAL_PACKAGES, is_triton
from crawler.model.requirements import Requirement
from crawler.model.selection import Selection
from crawler.model.tags import (
    Platform,
    Python,
    Tags,
    platform_named,
    platform_of_tag,
    pythons_built_for,
)
from crawler.model.target import LINUX, WINDOWS, Target, platforms_for, running_python
from crawler.resolver.resolver import Resolver


class Place(NamedTuple):
    """One target, with one of the file's extras or groups."""

    target: Target
    group: str
    entries: tuple[ParsedRequirement, ...]  # The nightlies that apply there.


@dataclass(frozen=True)
class Pinned:
    """The files that are installed together, and how they are to be read."""

    files: Sequence[PinFile]
    options: PinOptions
    nightlies: Collection[str]
    fallback_variants: tuple[str, ...]

    def is_nightly(self, entry: ParsedRequirement) -> bool:
        """A companion with no exact version counts, or an installer would take its newest."""
        package, version = entry.name, entry.version
        if is_triton(package):
            return bool(local_version(version or ""))
        if version:
            return entry.day is not None and (package in self.nightlies or bool(entry.variant))
        return package in TORCH_FAMILY and not entry.url

    @cached_property
    def all_entries(self) -> list[ParsedRequirement]:
        return [entry for file in self.files for entry in file.entries]

    @cached_property
    def entries(self) -> list[ParsedRequirement]:
        return list(filter(self.is_nightly, self.all_entries))

    @property
    def checks_hashes(self) -> bool:
        return any(file.checks_hashes for file in self.files)

    @property
    def variants(self) -> tuple[str, ...]:
        own = (entry.variant for entry in self.entries if _binds_variant(entry))
        return tuple(dict.fromkeys((*filter(None, own), *self.fallback_variants)))

    def places(self, evidence: Evidence, built: Selection) -> list[Place]:
        """On every machine and Python that `built` has wheels for."""
        groups = dict.fromkeys(entry.group for entry in self.entries)
        machines = product(*_built_for(evidence.reader, built, self.options.narrowing))
        places = (
            self._place(evidence, *machine, group) for machine in machines for group in groups
        )
        return list(filter(None, places))

    def _place(
        self, evidence: Evidence, python: Python, platform: Platform, group: str
    ) -> Place | None:
        by_file = [file.entries_for(Target("", python, platform), group) for file in self.files]
        if None in by_file:
            return None
        entries = [entry for own in by_file for entry in own or () if self.is_nightly(entry)]
        wheels = [entry.wheel for entry in entries if entry.wheel]
        if not entries or not all(
            python.rank(w.python, w.abi) and platform.rank(w.platform) for w in wheels
        ):
            return None
        own = list(
            dict.fromkeys(
                entry.variant for entry in entries if _binds_variant(entry) and entry.variant
            )
        )
        if len(own) > 1:
            raise InputError(f"it names two variants for one machine: {' and '.join(own)}")
        variant = own.pop() if own else evidence.preferred_variant(self.fallback_variants, platform)
        return Place(Target(variant, python, platform), group, tuple(entries)) if variant else None


def resolver_for(
    inquiry: Inquiry, place: Place, constraints: Sequence[Requirement], *, strict: bool
) -> Resolver:
    """The package that gives the day goes first."""
    dated = [requirement.name for requirement in constraints if requirement.day]
    names = [entry.name for entry in place.entries]
    names = [
        name
        for name in names
        if not is_triton(name) or any(name == one.name for one in constraints)
    ]
    packages = sorted(
        dict.fromkeys(names), key=lambda name: (name not in dated, name != "torch", is_triton(name))
    )
    return Resolver(
        inquiry.evidence,
        place.target,
        packages or ["torch"],
        inquiry.gaps,
        strict=strict,
        constraints=constraints,
    )


def _binds_variant(entry: ParsedRequirement) -> bool:
    return entry.name not in VARIANT_NEUTRAL_PACKAGES


def _built_for(
    reader: Reader, built: Selection, narrowing: Selection
) -> tuple[list[Python], list[Platform]]:
    """A wheel that suits any Python or machine follows torch's of that day."""
    tags = reader.tags_with(built)
    of_torch = reader.tags_with(built.of("torch")._replace(constraints=()))
    pythons = pythons_built_for(tags) or pythons_built_for(of_torch) or [running_python().series]
    machines = _machines(tags) or _machines(of_torch) or [LINUX, WINDOWS]
    return list(narrowing.pythons) or pythons, platforms_for(
        narrowing
    ) if narrowing.platforms else machines


def _machines(tags: Iterable[Tags]) -> list[Platform]:
    built = filter(None, (platform_of_tag(tag.platform) for tag in tags))
    return sorted({platform.machine for platform in built if platform_named(str(platform.machine))})
