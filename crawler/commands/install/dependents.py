"""Work out what an install means for the packages that depend on torch.

Companions move along with it where they can. Other packages may be left with unmet requirements.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from crawler.environment.installed import Installed
from crawler.install.sets import ResolvedSet, find_set
from crawler.model import log
from crawler.model.builds import BuildId, Release
from crawler.model.errors import CannotTellError, CrawlerError
from crawler.model.metadata import evaluate_requirements
from crawler.model.names import build_date, local_version, public_version
from crawler.model.packages import COMPANIONS, is_triton, other_maker
from crawler.model.requirements import Requirement
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.variants import variant_named_by
from crawler.request.pasted import nightly_packages

Reason = Literal["editable", "other maker", "release", "no build"]


class InstalledVersion(NamedTuple):
    version: str
    editable_path: str | None = None


class LeftBehind(NamedTuple):
    package: str
    version: str
    reason: Reason


class SetWithCompanions(NamedTuple):
    resolved: ResolvedSet
    left_behind: list[LeftBehind]


def find_set_with_companions(
    settings: Settings,
    selection: Selection,
    present: Mapping[str, InstalledVersion],
    optional_companions: Sequence[str],
    *,
    nearest: bool,
) -> SetWithCompanions:
    """Find the selection's set, widened to the installed companions that can move with it.

    torchvision and torchaudio have a say in the build. Others move if that build has them.
    """
    names = (nightly_packages(settings) & present.keys()) - {"torch", *selection.packages}
    reasons = {
        name: _reason_to_stay(name, present[name]) for name in sorted(names) if not is_triton(name)
    }
    movable = [name for name, reason in reasons.items() if not reason]
    packages = [name for name in selection.or_core_packages().packages if not reasons.get(name)]
    for name in (name for name in COMPANIONS if name in movable and name not in packages):
        log.info(f"{name} is installed, so it has to move with torch.")
        packages.append(name)
    optional_companions = [name for name in optional_companions if not reasons.get(name)]
    resolved = find_set(settings, selection.of(*packages), optional_companions, nearest=nearest)
    if isinstance(resolved, CrawlerError):
        raise resolved
    if not (torch := versions_in(resolved).get("torch")):
        return SetWithCompanions(resolved, [])
    for name in movable:
        if name in versions_in(resolved):
            continue
        wanted = narrowed_to(selection.of(*packages, name), resolved.found.build)
        wider = find_set(settings, wanted, optional_companions)
        if isinstance(wider, CannotTellError) and (kept := _kept_version(name, present, wanted)):
            wanted = wanted._replace(constraints=(*wanted.constraints, kept))
            wider = find_set(settings, wanted, optional_companions)
        if isinstance(wider, ResolvedSet) and versions_in(wider).get("torch") == torch:
            packages.append(name)
            selection = selection._replace(constraints=wanted.constraints)
            resolved = wider._replace(latest=resolved.latest)
    if "torch" in present and present["torch"].version == torch:
        return SetWithCompanions(resolved, [])
    staying = (name for name in reasons if name not in versions_in(resolved))
    left = [
        LeftBehind(name, present[name].version, reasons[name] or "no build") for name in staying
    ]
    return SetWithCompanions(resolved, left)


def _kept_version(
    name: str, present: Mapping[str, InstalledVersion], wanted: Selection
) -> Requirement | None:
    """Pin a companion's installed release if torch keeps its own, as the user has paired them."""
    own, torch = present[name].version, present.get("torch")
    is_same = torch and public_version(torch.version) == wanted.release
    is_release = not build_date(name, own)
    return Requirement(name, f"=={public_version(own)}") if is_same and is_release else None


def narrowed_to(selection: Selection, build: BuildId) -> Selection:
    """Narrow a selection to one build. A release is torch's, so torch then comes first."""
    if not isinstance(build, Release):
        return selection.on(build.day)
    torch_first = selection.of(*dict.fromkeys(("torch", *selection.packages)))
    return torch_first._replace(channel=build.channel, release=build.version)


def versions_in(resolved: ResolvedSet) -> dict[str, str]:
    return {wheel.package: wheel.version for wheel in resolved.found.wheels}


def _reason_to_stay(name: str, present: InstalledVersion) -> Reason | None:
    """Return why a companion must not be replaced, or None if it may be.

    It may if it is from PyTorch's index, or is a release that cannot load beside a nightly.
    """
    if present.editable_path:
        return "editable"
    if other_maker(name, present.version):
        return "other maker"
    is_from_index = build_date(name, present.version) or variant_named_by(
        local_version(present.version)
    )
    return None if is_from_index or name in COMPANIONS else "release"


class UnmetRequirement(NamedTuple):
    package: str
    extra: str  # That has the requirement. Empty if the package always needs it.
    pin: Requirement
    version: str | None  # Of the requirement, after the install. None if it is removed.


def unmet_after(
    changes: Mapping[str, str | None],
    installed: Mapping[str, Installed],
    markers: Mapping[str, str],
) -> list[UnmetRequirement]:
    """Return the requirements that these changes would newly leave unmet.

    `changes` has each new version, or None for a removal.
    """
    found: dict[tuple[str, str], UnmetRequirement] = {}
    for name in sorted(installed.keys() - changes.keys()) if changes else ():
        for extra, pin, is_used in _requirements(installed[name], installed, markers):
            if pin.name not in changes or pin.name not in installed:
                continue
            after, was_met = changes[pin.name], pin.accepts(installed[pin.name].version)
            if after is None or (is_used and was_met and not pin.accepts(after)):
                found.setdefault((name, pin.name), UnmetRequirement(name, extra, pin, after))
    return list(found.values())


def extras_in(requires: Iterable[str]) -> list[str]:
    """Return the extras that these Requires-Dist lines mention."""
    return sorted(set(re.findall(r"""extra\s*==\s*["']([^"']+)""", "\n".join(requires))))


def _requirements(
    package: Installed, installed: Mapping[str, Installed], markers: Mapping[str, str]
) -> Iterator[tuple[str, Requirement, bool]]:
    """Yield each requirement with its extra, and whether that extra is in use.

    Installers do not record extras, so one counts as used if all that it names is there.
    """
    for extra in ("", *extras_in(package.requires)):
        pins = evaluate_requirements(package.requires, {**markers, "extra": extra}).applicable
        is_used = not extra or all(pin.name in installed for pin in pins)
        yield from ((extra, pin, is_used) for pin in pins)
