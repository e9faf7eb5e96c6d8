"""Requirements, as they apply to one environment."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from crawler.model.names import exact_version, normalize_name
from crawler.model.tags import Python

_OF_ONE_MACHINE = ("platform_release", "platform_version")
_specifiers = lru_cache(maxsize=8192)(SpecifierSet)
_version = lru_cache(maxsize=8192)(Version)


class Pin(NamedTuple):
    name: str
    specifier: str  # Such as `==2.29.7`; empty for any version.
    extras: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.name + self.constraint

    @property
    def constraint(self) -> str:
        return (f"[{','.join(self.extras)}]" if self.extras else "") + self.specifier

    @property
    def exact(self) -> str | None:
        """The one version that it names."""
        return exact_version(self.specifier)

    def accepts(self, version: str) -> bool:
        return satisfies(version, self.specifier)


class Pins(NamedTuple):
    applicable: tuple[Pin, ...]
    unreadable: tuple[str, ...]  # Lines that may or may not apply.


@lru_cache(maxsize=2**16)
def satisfies(version: str, specifier: str) -> bool:
    try:
        return _specifiers(specifier).contains(_version(version), prereleases=True)
    except ValueError:
        return False


def pins_for(requires: Iterable[str], environment: Mapping[str, str]) -> Pins:
    """`environment` has the marker variables, `extra` among them."""
    applicable, unreadable = [], []
    variables = tuple(environment.items())
    for line in requires:
        try:
            if pin := _evaluate(line, variables):
                applicable.append(pin)
        except (ValueError, KeyError, RecursionError):
            unreadable.append(line)
    return Pins(tuple(dict.fromkeys(applicable)), tuple(unreadable))


@lru_cache(maxsize=8192)
def _evaluate(line: str, variables: tuple[tuple[str, str], ...]) -> Pin | None:
    pin, marker = _parse(line)
    environment = dict(variables)
    if any(name in str(marker) and not environment[name] for name in _OF_ONE_MACHINE):
        raise ValueError("it depends on the operating system's release, which a target lacks")
    return pin if not marker or marker.evaluate(environment) else None


@lru_cache(maxsize=8192)
def _parse(line: str) -> tuple[Pin, Marker | None]:
    # torch has shipped `python_version != "3.13t"`. No Python reports that version, and releases
    # of packaging differ on whether it is an error, so it is compared as one that cannot exist.
    requirement = Requirement(re.sub(r"""([!=]= ?["'])3\.\d+t(["'])""", r"\g<1>0\2", line))
    name, extras = normalize_name(requirement.name), tuple(sorted(requirement.extras))
    return Pin(name, str(requirement.specifier), extras), requirement.marker


def applies(marker: str, environment: Mapping[str, str]) -> bool:
    """One that cannot be read, or that a target cannot answer, may apply."""
    return not marker or any(pins_for([f"any ; {marker}"], environment))


def accepts_python(python: Python, requires_python: str) -> bool:
    """With no micro version given, any release of the series will do."""
    versions = (f"{python.major}.{python.minor}.{n}" for n in {python.micro, python.micro or 99})
    return any(satisfies(version, requires_python) for version in versions)
