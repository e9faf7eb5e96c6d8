"""The machine that a set of wheels is for, which need not be this one."""

from __future__ import annotations

import os
import platform as host
import sys
import sysconfig
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from crawler.errors import InputError
from crawler.formats.names import numbers_in
from crawler.formats.selectors import Selection, parse_platform
from crawler.formats.tags import Platform, Python

_USUAL_PROCESSOR = {"linux": "x86_64", "windows": "amd64", "macos": "arm64"}
_MARKER_NAMES = {
    "linux": ("posix", "linux", "Linux"),
    "windows": ("nt", "win32", "Windows"),
    "macos": ("posix", "darwin", "Darwin"),
}


class Target(NamedTuple):
    variant: str
    python: Python
    platform: Platform

    def __str__(self) -> str:
        return f"{self.variant}, Python {self.python}, {self.platform}"

    def selection(self, *packages: str) -> Selection:
        return Selection(None, None, packages, (self.variant,), (self.python,), (self.platform,))


def targets_of(selection: Selection) -> list[Target]:
    """Each Python on each platform, by default the running interpreter's."""
    if len(selection.variants) != 1:
        raise InputError("give one --variant, such as cu130 or cpu")
    return [
        Target(selection.variants[0], python, platform)
        for python, platform in product(*machines_of(selection))
    ]


def one_target(selection: Selection) -> Target:
    target, *others = targets_of(selection)
    if others:
        raise InputError("give one --python and one --platform")
    return target


def machines_of(selection: Selection) -> tuple[list[Python], list[Platform]]:
    """A system alone means its usual processor, whichever machine asks."""
    platforms = dict.fromkeys(
        platform._replace(processor=platform.processor or _USUAL_PROCESSOR[platform.system])
        for platform in selection.platforms or [running_platform()]
    )
    return list(selection.pythons or [running_python()]), list(platforms)


def running_python() -> Python:
    major, minor, micro = sys.version_info[:3]
    return Python(major, minor, bool(sysconfig.get_config_var("Py_GIL_DISABLED")), micro)


def running_platform() -> Platform:
    try:
        machine = parse_platform(f"{host.system()}_{host.machine()}")
    except InputError:
        raise InputError("no nightly is built for this machine: give --platform") from None
    if machine.system == "macos":
        return machine._replace(family="macosx", release=numbers_in(host.mac_ver()[0])[:2])
    if machine.system != "linux":
        return machine
    try:
        glibc = numbers_in(os.confstr("CS_GNU_LIBC_VERSION") or "")[:2]
    except (OSError, ValueError):
        glibc = ()
    return machine._replace(family="manylinux" if glibc else "musllinux", release=glibc or (1, 2))


@lru_cache(maxsize=256)
def marker_environment(python: Python, platform: Platform) -> dict[str, str]:
    """Every marker variable, since packaging fills a missing one from this machine."""
    os_name, sys_platform, system = _MARKER_NAMES[platform.system]
    full_version = f"{python.major}.{python.minor}.{python.micro}"
    processor = platform.processor
    return {
        "extra": "",
        "implementation_name": "cpython",
        "implementation_version": full_version,
        "os_name": os_name,
        "platform_machine": processor.upper() if platform.system == "windows" else processor,
        "platform_python_implementation": "CPython",
        "platform_release": "",
        "platform_system": system,
        "platform_version": "",
        "python_full_version": full_version,
        "python_version": f"{python.major}.{python.minor}",
        "sys_platform": sys_platform,
    }
