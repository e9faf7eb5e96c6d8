"""The commands that mend an environment, as its owner would type them."""

from __future__ import annotations

import datetime as dt
import os
import shlex
from collections.abc import Sequence

from crawler.environment.build import Build
from crawler.environment.installed import read_text
from crawler.environment.interpreter import Interpreter
from crawler.environment.processes import command_line
from crawler.model.names import public_version
from crawler.model.packages import CORE_PACKAGES, is_triton


class Fixes:
    """`day` is one known to have a set, and `options` are those that name our catalog."""

    def __init__(
        self,
        interpreter: Interpreter,
        build: Build | None,
        index: str,
        day: dt.date | None,
        options: Sequence[str],
    ) -> None:
        self._python, self._build, self._index = interpreter.executable, build, index
        self._day, self._options = day, options
        self._installed = interpreter.installed
        self._has_only_uv = "pip" not in self._installed and "\nuv = " in read_text(
            os.path.join(interpreter.prefix, "pyvenv.cfg")
        )

    def pip(self, *arguments: str) -> str:
        if self._has_only_uv:
            own = (argument for argument in arguments if argument != "-y")
            return command_line(("uv", "pip", *own, "--python", self._python))
        return command_line((self._python, "-m", "pip", *arguments))

    def removal(self, *packages: str) -> str:
        return self.pip("uninstall", "-y", *packages)

    def package(self, name: str, pin: str, *, force: bool = False) -> str:
        is_nightly = is_triton(name) and ("+" in pin or name != "triton")
        options = ["--force-reinstall"] if force else []
        options += ["--no-deps"] if force or is_nightly else []
        options += ["--index-url", self._index] if is_nightly else []
        return self.pip("install", *options, name + pin)

    def whole_set(self) -> str:
        """The installed torch with companions that fit it, or else the latest nightly."""
        if not (build := self._build):
            return self._install("latest")
        packages = [name for name in CORE_PACKAGES if name in self._installed]
        variant = build.variant or "cpu"
        if build.date:
            day = ["--date", str(self._day or build.date), "--variant", variant]
            return self._install(*packages, *day, *([] if self._day else ["--nearest"]))
        _, *companions = packages
        stable = self._index.removesuffix("nightly/") + variant
        torch = f"torch=={public_version(build.version)}"
        return self.pip("install", "--force-reinstall", "--index-url", stable, torch, *companions)

    def for_the_gpu(self, described: Sequence[str]) -> str:
        day = str(self._build.date) if self._build and self._build.date else "latest"
        packages = (name for name in CORE_PACKAGES if name in self._installed)
        return self._install(*packages, day, "--nearest", "--variant", "auto", *described)

    def library_path(self, folders: Sequence[str]) -> str:
        if not (rest := os.pathsep.join(folders)):
            return "unset LD_LIBRARY_PATH"
        return f"export LD_LIBRARY_PATH={shlex.quote(rest)}"

    def _install(self, *arguments: str) -> str:
        where = ("--python-exe", self._python, *self._options)
        return command_line(("torch-nightlies", "install", *arguments, *where))
