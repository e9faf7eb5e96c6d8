"""Asking a Python, which need not have this project, where its packages are."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from typing import NamedTuple

from crawler.model.errors import InputError

_ANSWER = "torch-nightlies:"
# For Python 3.9 and later. It drops the current folder first, whose json.py could otherwise run.
_QUESTION = f"""
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import json, os, platform
print("\\n{_ANSWER}" + json.dumps([sys.path, {{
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
}}]))
"""
_SECONDS = 30


class Interpreter(NamedTuple):
    executable: str
    search_path: list[str]
    markers: dict[str, str]


def inspect_python(given: str | None, environ: Mapping[str, str] | None = None) -> Interpreter:
    """`given` is an executable, a name on PATH or an environment's folder; None is this Python."""
    executable = sys.executable if given is None else _find(os.path.expanduser(given))
    try:
        done = subprocess.run(
            [executable, "-B", "-c", _QUESTION],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            env=environ,
        )
        answer = done.stdout.decode(errors="replace").partition(f"\n{_ANSWER}")[2]
        search_path, markers = json.loads(answer.partition("\n")[0])
    except OSError as error:
        raise InputError(f"cannot run {executable}: {error.strerror}") from None
    except (ValueError, subprocess.TimeoutExpired):
        raise InputError(f"{executable} did not answer as Python 3.9 or later does") from None
    return Interpreter(executable, search_path, markers)


def python_in(environment: str) -> str:
    parts = ("Scripts", "python.exe") if os.name == "nt" else ("bin", "python")
    return os.path.join(environment, *parts)


def _find(given: str) -> str:
    # Never resolved: a virtual environment's python is a link out of it.
    found = python_in(given) if os.path.isdir(given) else shutil.which(given) or given
    if not os.path.isfile(found):
        raise InputError(f"there is no Python at {given!r}")
    return os.path.abspath(found)
