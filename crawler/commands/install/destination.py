"""Find the environment that `install` is to change, and check that it may."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from crawler.environment.interpreter import Interpreter, activated_environment, inspect_environment
from crawler.install.pip_config import is_true, pip_settings
from crawler.install.uv_config import uv_config
from crawler.model.errors import InputError


def destination(python_exe: str | None) -> Interpreter:
    """Return the environment of `--python-exe`, or else the activated one."""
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
    """Return the file by which a system's package manager claims this Python (PEP 668)."""
    if Path(into.prefix, "pyvenv.cfg").exists():
        return None
    markers = (Path(folder, "EXTERNALLY-MANAGED") for folder in into.search_path)
    # It counts only in the standard library's folder.
    return next((m for m in markers if m.is_file() and m.with_name("os.py").exists()), None)
