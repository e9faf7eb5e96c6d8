"""Whether the installed companions were built for the installed torch, whatever they pin."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from crawler.environment.build import Build, installed_build
from crawler.environment.installed import Installed
from crawler.model.makers import SOURCE, built_by
from crawler.model.names import build_date, local_version
from crawler.model.packages import COMPANIONS, KNOWN_NIGHTLIES, VARIANT_NEUTRAL_PACKAGES
from crawler.model.requirements import Pin
from crawler.model.text import count
from crawler.model.variants import variant_named_by

# Compiled code often outlasts a few nightlies, and a set may itself span this many days.
_MOST_DAYS_APART = 14


class Mismatch(NamedTuple):
    message: str
    is_error: bool


def installed_companions(installed: Mapping[str, Installed]) -> list[str]:
    """The packages that PyTorch builds, and any other whose version names a day and a variant."""

    def is_companion(name: str) -> bool:
        if name in KNOWN_NIGHTLIES:
            return True
        version = installed[name].version
        return bool(build_date(name, version) and variant_named_by(local_version(version)))

    return [name for name in sorted(installed) if name != "torch" and is_companion(name)]


def mismatches(torch: Build, companion: Installed, pins: list[Pin]) -> Iterator[Mismatch]:
    """`pins` are the companion's pins on torch."""
    name, own = companion.name, installed_build(companion)
    is_compiled = _is_compiled(companion, own)
    other = own.maker if torch.date else torch.maker if own.date else None
    if other and other != SOURCE and is_compiled:
        makers = (built_by(build.maker or "PyTorch") for build in (own, torch))
        yield Mismatch("{} was {}, but torch was {}.".format(name, *makers), True)
        return
    # The xpu folder has held companions that are named +cpu.
    fitting = (None, torch.variant, "cpu" if torch.variant == "xpu" else None)
    is_bound = is_compiled and name not in VARIANT_NEUTRAL_PACKAGES
    if torch.variant and own.variant not in fitting and is_bound:
        message = f"{name} is built for {own.variant}, but torch for {torch.variant}."
        yield Mismatch(message, name in COMPANIONS or own.variant != "cpu")
    if not own.date or own.date == torch.date or any(pin.exact for pin in pins):
        return  # An exact pin says more than a day does, and is checked with the other pins.
    if not torch.date:
        if is_compiled:
            message = f"{name} is the nightly of {own.date}, but torch is not a nightly."
            yield Mismatch(message, False)
        return
    apart = abs(own.date - torch.date).days
    if apart <= _MOST_DAYS_APART and any(pin.specifier for pin in pins):
        return  # It says which torches it accepts, so `install` itself may choose this pair.
    message = (
        f"{name} is the nightly of {own.date}, but torch that of {torch.date},"
        f" {count(apart, 'day')} apart."
    )
    risk = " Its compiled code was built for another torch, and may not load."
    yield Mismatch(message + risk * is_compiled, is_compiled and apart > _MOST_DAYS_APART)


def _is_compiled(companion: Installed, build: Build) -> bool:
    return (
        companion.name in COMPANIONS
        or any(not tag.endswith("-any") for tag in build.tags)
        or any(file.endswith((".so", ".pyd", ".dll", ".dylib")) for file in companion.files)
    )
