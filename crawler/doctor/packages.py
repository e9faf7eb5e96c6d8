"""Check installed packages: that they fit torch, have their files, and meet their pins."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from crawler.environment.installed import (
    Build,
    Installed,
    installed_build,
    installed_on,
    missing_files,
    read_text,
)
from crawler.environment.nvidia import lost_its_libraries
from crawler.model.builds import Release
from crawler.model.commits import version_field
from crawler.model.names import build_date, local_version, public_version
from crawler.model.packages import (
    COMPANIONS,
    KNOWN_NIGHTLIES,
    SOURCE,
    VARIANT_NEUTRAL_PACKAGES,
    built_by,
)
from crawler.model.requirements import Requirement
from crawler.model.text import count
from crawler.model.variants import variant_named_by

# Compiled code often outlasts a few nightlies, and a set may itself span this many days.
_MOST_DAYS_APART = 14
PinStatus = Literal["ok", "missing", "damaged", "too old", "newer", "different"]


class Mismatch(NamedTuple):
    message: str
    is_error: bool


def release_of(torch: Installed, build: Build) -> Release | None:
    """Return the release or candidate that an installed torch is, unless it is another build."""
    version = public_version(build.version)
    if build.maker or not re.fullmatch(r"[0-9]+(\.[0-9]+)+(\.post[0-9]+)?", version):
        return None
    return Release(version, "test" if torch.is_from_test_channel else "stable")


def installed_companions(installed: Mapping[str, Installed]) -> list[str]:
    """List PyTorch's packages, and any other whose version names a day and a variant."""

    def is_companion(name: str) -> bool:
        if name in KNOWN_NIGHTLIES:
            return True
        version = installed[name].version
        return bool(build_date(name, version) and variant_named_by(local_version(version)))

    return [name for name in sorted(installed) if name != "torch" and is_companion(name)]


def mismatches(torch: Build, companion: Installed, pins: list[Requirement]) -> Iterator[Mismatch]:
    """Yield each way in which a companion was not built for this torch.

    `pins` are the companion's pins on torch.
    """
    name, own = companion.name, installed_build(companion)
    is_compiled = _is_compiled(companion, own)
    other = (torch.maker if own.date else None) if torch.maker else own.maker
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
    if not own.date or own.date == torch.date or any(pin.version for pin in pins):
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


class Duplicates(NamedTuple):
    """Records of one package, at different versions, in one folder."""

    records: list[Installed]
    current: Installed | None  # The one that the package's own version.py agrees with.


def lost_code(distribution: Installed) -> list[str]:
    """List a package's missing modules and libraries.

    Tests and headers do not count, as images are often slimmed of them.
    """
    return [
        file
        for file in missing_files(distribution)
        if re.search(r"\.(py|so(\.[0-9]+)*|pyd|dll|dylib)$", file)
        and not re.search(r"(^|/)(tests?|docs|examples)/", file)
    ]


def duplicates_on(search_path: Iterable[str]) -> dict[str, Duplicates]:
    """Find packages with several dist-info folders in the place that they are imported from."""
    copies = defaultdict(list)
    for one in installed_on(search_path):
        copies[one.name].append(one)
    found = {}
    for name, (first, *others) in copies.items():
        records = [first, *(one for one in others if one.site == first.site)]
        if len(records) > 1 and len({one.version for one in records}) > 1:
            found[name] = Duplicates(records, _current(records))
    return found


def _current(records: list[Installed]) -> Installed | None:
    first, *_ = records
    source = read_text(first.path_of(f"{first.name.replace('-', '_')}/version.py"))
    version = version_field(source, "__version__") or ""
    # A stable release's metadata leaves out the local part that its source has.
    agreeing = [one for one in records if one.version in (version, public_version(version))]
    return agreeing[0] if len(agreeing) == 1 else None


class PinCheck(NamedTuple):
    package: str
    pinned_by: str
    pin: str
    installed: str | None
    status: PinStatus


def check_pin(by: str, pin: Requirement, installed: Installed | None) -> PinCheck:
    version = installed.version if installed else None
    return PinCheck(pin.name, by, pin.constraint, version, _status(pin, installed))


def _version_with_variant(installed: Installed) -> str:
    """Return the version in its `version.py`, if that only adds the local part."""
    source = read_text(installed.path_of(f"{installed.name}/version.py"))
    version = version_field(source, "__version__") or ""
    return version if public_version(version) == installed.version else installed.version


def _status(pin: Requirement, installed: Installed | None) -> PinStatus:
    if installed is None:
        return "missing"
    # torch is pinned by many, and its files are checked once, by themselves.
    if pin.name != "torch" and (lost_its_libraries(installed) or lost_code(installed)):
        return "damaged"
    if pin.accepts(installed.version) or pin.accepts(_version_with_variant(installed)):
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
