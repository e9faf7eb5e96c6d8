"""Which environment `install` may change."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from crawler.environment.installed import Installed
from crawler.environment.interpreter import Interpreter, activated_environment, inspect_environment
from crawler.install.installer.settings import uv_config
from crawler.install.pip_config import is_true, pip_settings
from crawler.model.errors import InputError
from crawler.model.requirements import Pin, pins_for


def destination(python_exe: str | None) -> Interpreter:
    """The named environment, or else the activated one."""
    if python_exe is not None:
        return inspect_environment(python_exe)
    advice = "Activate the one to install into, or name it with --python-exe."
    if not (activated := activated_environment()):
        raise InputError(f"No environment is activated. {advice}")
    into = inspect_environment(activated)
    # People activate this tool's environment just to get the command.
    if os.path.samefile(into.prefix, sys.prefix) and "torch" not in into.installed:
        raise InputError(f"The activated environment, {activated}, is this tool's own. {advice}")
    return into


def require_changeable(into: Interpreter, installer_name: str | None) -> None:
    """Refuse what pip and uv would refuse, which a dry run of pip does not."""
    if marker := _externally_managed_marker(into):
        tool = installer_name or "uv"
        if not _breaks_system_packages(into, tool):
            raise InputError(
                f"{into.executable} is externally managed, as {marker} says. Install into a"
                f" virtual environment, or set {tool.upper()}_BREAK_SYSTEM_PACKAGES=1."
            )
    if not os.access(into.prefix, os.W_OK):
        raise InputError(f"cannot install into {into.prefix}, which you may not write to")


def _breaks_system_packages(into: Interpreter, tool: str) -> bool:
    if tool == "pip":
        return is_true(pip_settings(into.prefix).get("break-system-packages"))
    if variable := os.environ.get("UV_BREAK_SYSTEM_PACKAGES"):
        return is_true(variable)
    return uv_config().get("pip", {}).get("break-system-packages") is True


def _externally_managed_marker(into: Interpreter) -> Path | None:
    """The file by which a system's package manager claims this Python (PEP 668)."""
    if Path(into.prefix, "pyvenv.cfg").exists():
        return None
    markers = (Path(folder, "EXTERNALLY-MANAGED") for folder in into.search_path)
    # It counts only in the standard library's folder.
    return next((m for m in markers if m.is_file() and m.with_name("os.py").exists()), None)


class Unmet(NamedTuple):
    package: str
    extra: str  # That has the requirement. Empty if the package always needs it.
    pin: Pin
    version: str | None  # Of the requirement, after the install. None if it is removed.


def unmet_after(
    changes: Mapping[str, str | None],
    installed: Mapping[str, Installed],
    markers: Mapping[str, str],
) -> list[Unmet]:
    """`changes` has each new version, or None for a removal. What was unmet before is left out."""
    found: dict[tuple[str, str], Unmet] = {}
    for name in sorted(installed.keys() - changes.keys()) if changes else ():
        for extra, pin, is_used in _requirements(installed[name], installed, markers):
            if pin.name not in changes or pin.name not in installed:
                continue
            after, was_met = changes[pin.name], pin.accepts(installed[pin.name].version)
            if after is None or (is_used and was_met and not pin.accepts(after)):
                found.setdefault((name, pin.name), Unmet(name, extra, pin, after))
    return list(found.values())


def extras_in(requires: Iterable[str]) -> list[str]:
    """Return the extras that these Requires-Dist lines mention."""
    return sorted(set(re.findall(r"""extra\s*==\s*["']([^"']+)""", "\n".join(requires))))


def _requirements(
    package: Installed, installed: Mapping[str, Installed], markers: Mapping[str, str]
) -> Iterator[tuple[str, Pin, bool]]:
    """Installers do not record extras, so one counts as used if all that it names is there."""
    for extra in ("", *extras_in(package.requires)):
        pins = pins_for(package.requires, {**markers, "extra": extra}).applicable
        is_used = not extra or all(pin.name in installed for pin in pins)
        yield from ((extra, pin, is_used) for pin in pins)
