"""Asking a Python, which need not have this project, where its packages are."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from crawler.environment.installed import Installed, by_name, installed_on
from crawler.model.errors import InputError
from crawler.model.names import numbers_in
from crawler.model.tags import Platform, Python, platform_named
from crawler.model.target import running_platform, running_python

_OUTPUT_PREFIX = "torch-nightlies:"
# For Python 3.9 and later. It drops the current folder first, whose json.py could otherwise run.
_INSPECT_SCRIPT = f"""
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import glob, json, os, platform, sysconfig
bundled = os.path.join(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
seeds = [
    wheel
    for name in ("pip", "setuptools")
    for folder in [sysconfig.get_config_var("WHEEL_PKG_DIR") or bundled]
    for wheel in sorted(glob.glob(os.path.join(glob.escape(folder), name + "-*.whl")))[-1:]
]
is_free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
print("\\n{_OUTPUT_PREFIX}" + json.dumps([sys.path, {{
    "extra": "",
    "implementation_name": sys.implementation.name,
    "implementation_version": "%d.%d.%d" % sys.implementation.version[:3],
    "os_name": os.name,
    "platform_machine": platform.machine(),
    "platform_python_implementation": platform.python_implementation(),
    "platform_release": platform.release(),
    "platform_system": platform.system(),
    "platform_version": platform.version(),
    "python_full_version": "%d.%d.%d" % sys.version_info[:3],
    "python_version": "%d.%d" % sys.version_info[:2],
    "sys_platform": sys.platform,
}}, sys.prefix, sysconfig.get_platform(), is_free_threaded, seeds]))
"""
_TIMEOUT_SECONDS = 30


class Interpreter(NamedTuple):
    """What a Python says of itself."""

    executable: str
    search_path: list[str]
    markers: dict[str, str]
    prefix: str
    build_platform: str
    is_free_threaded: bool
    seed_wheels: list[str]  # The pip and setuptools that it came with.

    @property
    def python(self) -> Python:
        major, minor, micro = numbers_in(self.markers["python_full_version"])
        return Python(major, minor, self.is_free_threaded, micro)

    @property
    def platform(self) -> Platform:
        """This machine, with the processor that the interpreter runs as, which may be emulated."""
        machine = running_platform()
        is_windows = machine.system == "windows"
        name = (
            self.build_platform
            if is_windows
            else f"{machine.system}_{self.markers['platform_machine']}"
        )
        own = platform_named(name.replace("-", "_").lower())
        return machine._replace(processor=own.processor) if own else machine

    @property
    def installed(self) -> dict[str, Installed]:
        return by_name(installed_on(self.search_path))


def inspect_python(given: str | None, environ: Mapping[str, str] | None = None) -> Interpreter:
    """Inspect the Python at a path, on PATH or in an environment's folder; None is this one."""
    executable = sys.executable if given is None else _find(os.path.expanduser(given))
    try:
        done = subprocess.run(
            [executable, "-B", "-c", _INSPECT_SCRIPT],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            env=environ,
        )
        answer = done.stdout.decode(errors="replace").partition(f"\n{_OUTPUT_PREFIX}")[2]
        return Interpreter(executable, *json.loads(answer.partition("\n")[0]))
    except OSError as error:
        raise InputError(f"cannot run {executable}: {error.strerror}") from None
    except (ValueError, subprocess.TimeoutExpired):
        raise InputError(f"{executable} did not answer as Python 3.9 or later does") from None


def inspect_environment(given: str) -> Interpreter:
    """Inspect a Python as an installer sees it, without what the user's variables add."""
    added = ("PYTHONPATH", "PYTHONHOME")
    return inspect_python(given, {k: v for k, v in os.environ.items() if k not in added})


def activated_environment() -> str | None:
    """Return the activated environment's folder. conda's base counts as the system's."""
    is_base = os.environ.get("CONDA_DEFAULT_ENV") == "base"
    return os.environ.get("VIRTUAL_ENV") or (not is_base and os.environ.get("CONDA_PREFIX")) or None


def python_to_examine(given: str | None) -> Interpreter:
    """Inspect the given Python, else ours if it has torch, else the activated one."""
    # Ours may well lack torch: pipx gives this tool a Python of its own.
    interpreter = inspect_python(given)
    activated = activated_environment() or os.environ.get("CONDA_PREFIX")
    if given or "torch" in interpreter.installed or not activated:
        return interpreter
    return inspect_python(activated) if os.path.isfile(python_in(activated)) else interpreter


def find_python(python: Python, uv: str) -> Interpreter:
    """Find an installed Python of this minor version, without downloading one."""
    if python.series == running_python().series:
        return inspect_python(None)
    finders = (
        [f"python{python}", "-c", "import sys; print(sys.executable)"],
        [uv, "python", "find", "--no-project", "--no-python-downloads", str(python)],
        ["py", f"-{python}", "-c", "import sys; print(sys.executable)"] if os.name == "nt" else [],
    )
    for finder in filter(None, finders):
        with suppress(OSError, InputError):
            done = subprocess.run(finder, stdin=subprocess.DEVNULL, capture_output=True)
            found = inspect_python(os.fsdecode(done.stdout).strip())
            if found.python.series == python.series:
                return found
    raise InputError(f"Python {python} is not installed, or is not on PATH")


def python_in(environment: str) -> str:
    """Return the path of an environment's Python."""
    if os.name != "nt":
        return os.path.join(environment, "bin", "python")
    of_conda = os.path.join(environment, "python.exe")
    return (
        of_conda if os.path.exists(of_conda) else os.path.join(environment, "Scripts", "python.exe")
    )


def _find(given: str) -> str:
    # Never resolved: a virtual environment's python is a link out of it.
    found = python_in(given) if os.path.isdir(given) else shutil.which(given) or given
    if not os.path.isfile(found):
        raise InputError(f"there is no Python at {given!r}")
    return os.path.abspath(found)
