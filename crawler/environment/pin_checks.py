"""One pin beside the version that is installed."""

from __future__ import annotations

from typing import Literal, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from crawler.environment.damage import lost_code
from crawler.environment.installed import Installed
from crawler.environment.nvidia import lost_its_libraries
from crawler.model.requirements import Pin

PinStatus = Literal["ok", "missing", "damaged", "too old", "newer", "different"]


class PinCheck(NamedTuple):
    package: str
    pinned_by: str
    pin: str
    installed: str | None
    status: PinStatus


def check_pin(by: str, pin: Pin, installed: Installed | None) -> PinCheck:
    version = installed.version if installed else None
    return PinCheck(pin.name, by, pin.constraint, version, _status(pin, installed))


def _status(pin: Pin, installed: Installed | None) -> PinStatus:
    if installed is None:
        return "missing"
    # torch is pinned by many, and its files are checked once, by themselves.
    if pin.name != "torch" and (lost_its_libraries(installed) or lost_code(installed)):
        return "damaged"
    if pin.accepts(installed.version):
        return "ok"
    try:
        have = Version(Version(installed.version).public)
        failed = [s for s in SpecifierSet(pin.specifier) if not s.contains(installed.version, True)]
        bound = Version(Version(failed[0].version.removesuffix(".*")).public)
    except (ValueError, IndexError):
        return "different"
    operator = failed[0].operator
    if have < bound or operator == ">":
        return "too old"
    # Two commits of one triton version have no order.
    is_newer = operator.startswith("<") or (have > bound and operator != "!=")
    return "newer" if is_newer else "different"
