"""Which installed companions an install moves along with torch, and which it leaves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from crawler.install.sets import Supply, find_supply
from crawler.model.names import build_date, local_version
from crawler.model.notices import MovesAlong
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
    supply: Supply
    left_behind: list[LeftBehind]


def supply_with_companions(
    settings: Settings,
    selection: Selection,
    present: Mapping[str, Present],
    spares: Sequence[str],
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
        settings.notify(MovesAlong(name))
        packages.append(name)
    spares = [name for name in spares if not reasons.get(name)]
    supply = find_supply(settings, selection.of(*packages), spares, nearest=nearest)
    if not isinstance(supply, Supply):
        return supply
    if not (torch := versions_in(supply).get("torch")):
        return Moving(supply, [])
    for name in movable:
        if name in versions_in(supply):
            continue
        wider = find_supply(settings, selection.on(supply.found.date).of(*packages, name), spares)
        if isinstance(wider, Supply) and versions_in(wider).get("torch") == torch:
            packages.append(name)
            supply = wider._replace(latest=supply.latest)
    if "torch" in present and present["torch"].version == torch:
        return Moving(supply, [])
    staying = (name for name in reasons if name not in versions_in(supply))
    left = [
        LeftBehind(name, present[name].version, reasons[name] or "no build") for name in staying
    ]
    return Moving(supply, left)


def versions_in(supply: Supply) -> dict[str, str]:
    return {wheel.package: wheel.version for wheel in supply.found.wheels}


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
