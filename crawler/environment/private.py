"""A throwaway environment that holds one day's wheels."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

from crawler.environment.interpreter import python_in
from crawler.environment.processes import run_logged
from crawler.model.errors import InputError
from crawler.model.tags import Python
from crawler.model.target import running_python

_COMPILE_CACHES = (
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "PYTORCH_KERNEL_CACHE_PATH",
    "CUDA_CACHE_PATH",
)
# Each of these could send an install into the user's own environment, or make it skip one.
_REDIRECTING = (
    "CONDA_PREFIX",
    "PIP_PREFIX",
    "PIP_PYTHON",
    "PIP_ROOT",
    "PIP_TARGET",
    "PIP_USER",
    "PYTHONPATH",
    "UV_CONFIG_FILE",
    "UV_OVERRIDE",
    "UV_PYTHON",
    "UV_SYSTEM_PYTHON",
)


def find_uv() -> str | None:
    """On PATH, or beside this Python, where the `uv` extra puts it."""
    return shutil.which("uv") or shutil.which("uv", path=os.path.dirname(sys.executable))


def find_python(python: Python, uv: str | None) -> str:
    if python.series == running_python().series:
        return sys.executable
    if uv:
        find = [uv, "python", "find", "--no-project", "--no-python-downloads", str(python)]
        found = subprocess.run(find, capture_output=True, text=True).stdout.strip()
    else:
        found = shutil.which(f"python{python}") or ""
    if not found:
        raise InputError(f"Python {python} is not installed, or is not on PATH")
    return found


class PrivateEnvironment:
    """It lives in `folder`, which it takes for its own. uv's cache in `cache` outlasts it."""

    def __init__(self, folder: Path, cache: Path, base_python: str, uv: str | None) -> None:
        self._folder, self._cache, self._base_python, self._uv = folder, cache, base_python, uv
        self._venv = str(folder / "venv")
        self.python = python_in(self._venv)
        self.environ = {
            **{name: value for name, value in os.environ.items() if name != "PYTHONHOME"},
            **{name: str(folder / "caches" / name.lower()) for name in _COMPILE_CACHES},
            "VIRTUAL_ENV": self._venv,
            "PATH": os.pathsep.join((os.path.dirname(self.python), *os.get_exec_path())),
        }

    def install(self, arguments: Sequence[str], log: IO[bytes]) -> bool:
        """Create the environment, and install with these arguments, which pip and uv share."""
        for name in _COMPILE_CACHES:
            os.makedirs(self.environ[name], exist_ok=True)
        # A configuration file can name another place to install to. pip's is overruled here.
        if self._uv:
            create = [self._uv, "venv", "--no-project", "--python", self._base_python]
            install = [self._uv, "pip", "install", "--python", self.python]
        else:
            create = [self._base_python, "-m", "venv"]
            install = [self.python, "-m", "pip", "install", "--no-cache-dir", "--no-user"]
            install += ["--target=", f"--prefix={self._venv}", f"--root={self._folder.anchor}"]
        return self._run([*create, self._venv], log) and self._run([*install, *arguments], log)

    def foreign_python(self, program: str) -> str | None:
        """The other Python that a program is, or that its first line names."""
        path = shutil.which(program, path=self.environ["PATH"])
        if not path or os.path.dirname(path) == os.path.dirname(self.python):
            return None
        if re.fullmatch(r"python[\d.]*t?", os.path.basename(path)):
            return path
        try:
            with open(path, "rb") as file:
                start = file.read(1000).decode(errors="replace")
        except OSError:
            return None
        # The second form is what installers write for a long path.
        named = re.match(r"""#!\s*(?:/bin/sh\n'''exec' ["']?)?(/\S*/python[\d.]*)""", start)
        return named[1] if named else None

    def remove(self, nightlies: Iterable[str], log: IO[bytes]) -> None:
        """The nightlies leave the cache too; what they depend on is kept for the next day."""
        if self._uv:
            self._run([self._uv, "cache", "clean", *nightlies], log)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _run(self, command: list[str], log: IO[bytes]) -> bool:
        environ = {name: value for name, value in self.environ.items() if name not in _REDIRECTING}
        environ |= {"UV_CACHE_DIR": str(self._cache), "TMPDIR": str(self._folder)}
        environ["UV_NO_CONFIG"] = "1"  # Nothing on uv's command line overrules a `target` there.
        log.write(f"$ {shlex.join(command)}\n".encode(errors="replace"))
        return run_logged(command, environ, log) == 0
