"""Which installed companions an install moves along with torch, and which it leaves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from crawler.install.sets import ResolvedSet, find_set
from crawler.model import log
from crawler.model.names import build_date, local_version
from crawler.model.packages import COMPANIONS, is_triton, other_maker
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.variants import variant_named_by
from crawler.request.pasted import nightly_packages
from crawler.resolver.days import NoLatest

Reason = Literal["editable", "other maker", "release", "no build"]


class Present(NamedTuple):
    version: str
    editable_path: str | None = None


class LeftBehind(NamedTuple):
    package: str
    version: str
    reason: Reason


class Moving(NamedTuple):
    resolved: ResolvedSet
    left_behind: list[LeftBehind]


def supply_with_companions(
    settings: Settings,
    selection: Selection,
    present: Mapping[str, Present],
    optional_companions: Sequence[str],
    *,
    nearest: bool,
) -> Moving | NoLatest:
    """torchvision and torchaudio have a say in the day. Others move if that day has them."""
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
    if not isinstance(resolved, ResolvedSet):
        return resolved
    if not (torch := versions_in(resolved).get("torch")):
        return Moving(resolved, [])
    for name in movable:
        if name in versions_in(resolved):
            continue
        wider = find_set(
            settings, selection.on(resolved.found.date).of(*packages, name), optional_companions
        )
        if isinstance(wider, ResolvedSet) and versions_in(wider).get("torch") == torch:
            packages.append(name)
            resolved = wider._replace(latest=resolved.latest)
    if "torch" in present and present["torch"].version == torch:
        return Moving(resolved, [])
    staying = (name for name in reasons if name not in versions_in(resolved))
    left = [
        LeftBehind(name, present[name].version, reasons[name] or "no build") for name in staying
    ]
    return Moving(resolved, left)


def versions_in(resolved: ResolvedSet) -> dict[str, str]:
    return {wheel.package: wheel.version for wheel in resolved.found.wheels}


def _reason_to_stay(name: str, present: Present) -> Reason | None:
    """None for a build from PyTorch's index, or a release that cannot load beside a nightly."""
    if present.editable_path:
        return "editable"
    if other_maker(name, present.version):
        return "other maker"
    is_from_index = build_date(name, present.version) or variant_named_by(
        local_version(present.version)
    )
    return None if is_from_index or name in COMPANIONS else "release"
