"""Write the commands that mend an environment, as its owner would type them."""

from __future__ import annotations

import datetime as dt
import os
import shlex
import shutil
from collections.abc import Sequence

from uv import find_uv_bin

from crawler.environment.installed import Build
from crawler.environment.interpreter import Interpreter
from crawler.environment.processes import command_line
from crawler.model.builds import Release
from crawler.model.metadata import evaluate_requirements
from crawler.model.names import public_version
from crawler.model.packages import CORE_PACKAGES, built_by, is_triton
from crawler.model.urls import channel_root


class Fixes:
    """The fixes for one environment.

    `day` is one known to have a set, and `options` are those that name our catalog.
    With a `release`, no fix leads to a nightly.
    """

    def __init__(
        self,
        interpreter: Interpreter,
        build: Build | None,
        index: str,
        day: dt.date | None,
        options: Sequence[str],
        release: Release | None = None,
    ) -> None:
        self._python, self._build, self._release = interpreter.executable, build, release
        self._index = channel_root(index, release.channel if release else "nightly")
        self._day, self._options = day, options
        self._installed, self._markers = interpreter.installed, interpreter.markers
        self._maker = build.maker if build else None

    def pip(self, *arguments: str) -> str:
        """Return a pip command line, or uv's where the environment has no pip.

        The user's own uv is preferred to this tool's.
        """
        if "pip" not in self._installed:
            uv = "uv" if shutil.which("uv") else find_uv_bin()
            own = (argument for argument in arguments if argument != "-y")
            return command_line((uv, "pip", *own, "--python", self._python))
        return command_line((self._python, "-m", "pip", *arguments))

    def removal(self, *packages: str) -> str:
        return self.pip("uninstall", "-y", *packages)

    def package(self, name: str, pin: str, *, force: bool = False) -> str:
        is_candidate = self._release and self._release.channel == "test"
        is_from_index = is_triton(name) and ("+" in pin or name != "triton" or is_candidate)
        is_rocm = name == "rocm" or name.startswith("rocm-")  # The registry's rocm is unrelated.
        if self._maker and (is_triton(name) or is_rocm or "+" in pin):
            return self._from_the_maker(name + pin)
        if is_rocm and self._build and (self._build.date or self._release) and not force:
            return self.whole_set()
        options = ["--force-reinstall"] if force else []
        options += ["--no-deps"] if force or is_from_index else []
        options += ["--index-url", self._index] if is_from_index else []
        if is_rocm and self._build and self._build.variant:
            options += ["--index-url", self._index + self._build.variant]
        return self.pip("install", *options, name + pin)

    def whole_set(self, *also: str) -> str:
        """Return the command that installs this torch with companions that fit it.

        Without a torch, it installs the latest nightly.
        """
        if not (build := self._build):
            return self._install("latest")
        core = [name for name in CORE_PACKAGES if name in self._installed]
        packages = list(dict.fromkeys((*core, *also)))
        if self._maker:
            return self._from_the_maker(*packages)
        variant = build.variant or "cpu"
        if build.date:
            day = ["--date", str(self._day or build.date), "--variant", variant]
            is_known = self._day and packages == core
            return self._install(*packages, *day, *([] if is_known else ["--nearest"]))
        if self._release:
            named = (name if name in core else self._as_installed(name) for name in packages)
            return self._install(*named, str(self._release), "--variant", variant)
        return self._install(*packages, "latest", "--channel", "stable", "--variant", variant)

    def for_the_gpu(self, described: Sequence[str]) -> str:
        if self._maker:
            return f"# This torch was {built_by(self._maker)}: get one for this GPU the same way."
        packages = (name for name in CORE_PACKAGES if name in self._installed)
        if self._release:
            return self._install(*packages, str(self._release), "--variant", "auto", *described)
        day = str(self._build.date) if self._build and self._build.date else "latest"
        return self._install(*packages, day, "--nearest", "--variant", "auto", *described)

    def folder_removal(self, *folders: str) -> str:
        remove = ("rmdir", "/s", "/q") if os.name == "nt" else ("rm", "-r")
        return command_line((*remove, *folders))

    def library_path(self, folders: Sequence[str]) -> str:
        if not (rest := os.pathsep.join(folders)):
            return "unset LD_LIBRARY_PATH"
        return f"export LD_LIBRARY_PATH={shlex.quote(rest)}"

    def _as_installed(self, name: str) -> str:
        """Pin a companion's installed release, as its metadata may not tie it to a torch."""
        one = self._installed.get(name)
        if not one or is_triton(name) or "dev" in one.version:
            return name
        pins = evaluate_requirements(one.requires, self._markers).applicable
        is_tied = any(pin.name == "torch" and pin.specifier for pin in pins)
        return name if is_tied else f"{name}=={public_version(one.version)}"

    def _from_the_maker(self, *requirements: str) -> str:
        """Return a comment, since PyTorch's index would replace the maker's build."""
        made = built_by(self._maker or "")
        return f"# This torch was {made}: install {' '.join(requirements)} the way that it came."

    def _install(self, *arguments: str) -> str:
        where = ("--python-exe", self._python, *self._options)
        return command_line(("torch-nightlies", "install", *arguments, *where))
