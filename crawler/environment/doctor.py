"""Checking what is installed against what its torch was built for."""

from __future__ import annotations

import datetime as dt
import os
import shlex
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from crawler.environment.installed import Installed, by_name, installed_on, read_text
from crawler.environment.interpreter import Interpreter
from crawler.environment.nvidia import is_library, split_name
from crawler.formats.commits import git_version, version_field
from crawler.formats.names import build_date, is_triton, plain_variant
from crawler.formats.pins import Pin, pins_for
from crawler.model import CORE_PACKAGES

Status = Literal["ok", "missing", "too old", "newer", "different"]


class Build(NamedTuple):
    """The installed torch."""

    version: str
    date: dt.date | None  # None unless it is a nightly.
    variant: str | None
    commit: str | None
    tags: list[str]


class PinCheck(NamedTuple):
    package: str
    pinned_by: str
    pin: str
    installed: str | None
    status: Status


class Problem(NamedTuple):
    severity: Literal["error", "note"]
    message: str
    fix: str


class Doctor:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self._installed = by_name(installed_on(interpreter.search_path))
        torch = self._installed.get("torch")
        self.build = _build_of(torch) if torch else None
        self.pins = [self._check(by, pin) for by, pin in self._pins()] if torch else []

    def problems(self, index: str) -> list[Problem]:
        """Errors first. `index` is where the commands that mend them should find triton."""
        if not self.build:
            fix = self._reinstall_set("--latest --variant cpu")
            return [Problem("error", "torch is not installed.", fix)]
        found = [
            *(self._broken_pin(check, index) for check in self.pins if check.status != "ok"),
            *self._double_owners(index),
            *self._other_variants(self.build),
            *self._shadowed_libraries(),
        ]
        return sorted(found, key=lambda problem: problem.severity)

    def _pins(self) -> Iterator[tuple[str, Pin]]:
        for pin in self._pins_of("torch"):
            if pin.name.startswith(("nvidia-", "cuda-")) or is_triton(pin.name):
                yield "torch", pin
            if pin.name == "cuda-toolkit":
                brought = (p for extra in pin.extras for p in self._pins_of(pin.name, extra))
                yield from ((pin.name, library) for library in dict.fromkeys(brought))
        for companion in CORE_PACKAGES[1:]:
            yield from ((companion, p) for p in self._pins_of(companion) if p.name == "torch")

    def _pins_of(self, name: str, extra: str = "") -> tuple[Pin, ...]:
        requires = self._installed[name].requires if name in self._installed else []
        return pins_for(requires, {**self._interpreter.markers, "extra": extra}).applicable

    def _check(self, by: str, pin: Pin) -> PinCheck:
        version = self._installed[pin.name].version if pin.name in self._installed else None
        return PinCheck(pin.name, by, pin.constraint, version, _status(pin, version))

    def _broken_pin(self, check: PinCheck, index: str) -> Problem:
        name, by, pin, installed, status = check
        found = f"{installed} is installed ({status})" if installed else "it is not installed"
        message = f"{by} pins {name}{pin}, but {found}."
        if name == "torch":  # A companion's compiled code fits that one torch, and no newer.
            return Problem("error", message, self._reinstall_set())
        return Problem(
            "note" if status == "newer" else "error", message, self._install(name, pin, index)
        )

    def _double_owners(self, index: str) -> Iterator[Problem]:
        groups = defaultdict(list)
        for name in sorted(self._installed):
            if name.startswith("nvidia-") or is_triton(name):
                groups["triton" if is_triton(name) else split_name(name)[0]].append(name)
        pinned = {check.package: check.pin for check in self.pins}
        for library, names in groups.items():
            if len(names) < 2:
                continue
            kept = next((name for name in names if name in pinned), names[-1])
            # Removing one takes the shared files with it, so all go, and one comes back.
            pin = pinned.get(kept) or f"=={self._installed[kept].version}"
            fix = f"{self._pip('uninstall', '-y', *names)} && {self._install(kept, pin, index)}"
            if self._lie_apart(names):
                yield Problem("note", f"{' and '.join(names)} each have a copy of {library}.", fix)
            else:
                yield Problem("error", f"{' and '.join(names)} both own {library}.", fix)

    def _lie_apart(self, names: list[str]) -> bool:
        """CUDA 13's unsuffixed wheels have a folder of their own, and can sit beside CUDA 12's."""
        folders = [set(map(os.path.dirname, self._libraries(name))) for name in names]
        suffixed = sum(split_name(name)[1] is not None for name in names)
        return len(names) == 2 and suffixed == 1 and all(folders) and not folders[0] & folders[1]

    def _other_variants(self, build: Build) -> Iterator[Problem]:
        for name in CORE_PACKAGES[1:]:
            variant = (
                _named_variant(self._installed[name].version) if name in self._installed else None
            )
            # The xpu folder has held companions that are named +cpu.
            if (
                variant
                and build.variant not in (None, variant)
                and (build.variant, variant) != ("xpu", "cpu")
            ):
                message = f"{name} is built for {variant}, but torch for {build.variant}."
                yield Problem("error", message, self._reinstall_set())

    def _shadowed_libraries(self) -> Iterator[Problem]:
        folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
        for name in sorted(name for name in self._installed if name.startswith("nvidia-")):
            copies = (
                (folder, copy)
                for library in self._libraries(name)
                if ".so" in os.path.basename(library)
                for folder in filter(None, folders)
                if os.path.exists(copy := os.path.join(folder, os.path.basename(library)))
                and os.path.realpath(copy) != os.path.realpath(library)
            )
            if first := next(copies, None):
                rest = os.pathsep.join(folder for folder in folders if folder != first[0])
                fix = (
                    f"export LD_LIBRARY_PATH={shlex.quote(rest)}"
                    if rest
                    else "unset LD_LIBRARY_PATH"
                )
                message = f"{first[1]} is on LD_LIBRARY_PATH, and may load before {name}'s."
                yield Problem("note", message, fix)

    def _libraries(self, name: str) -> list[str]:
        owner = self._installed[name]
        return [owner.path_of(file) for file in owner.files if is_library(file)]

    def _pip(self, *arguments: str) -> str:
        python = self._interpreter.executable
        if "pip" not in self._installed and "\nuv = " in read_text(
            f"{os.path.dirname(python)}/../pyvenv.cfg"
        ):
            return shlex.join(
                ("uv", "pip", *(a for a in arguments if a != "-y"), "--python", python)
            )
        return shlex.join((python, "-m", "pip", *arguments))

    def _install(self, name: str, pin: str, index: str) -> str:
        if is_triton(name) and ("+" in pin or name != "triton"):
            return self._pip("install", "--no-deps", "--index-url", index, name + pin)
        return self._pip("install", name + pin)

    def _reinstall_set(self, which: str = "") -> str:
        packages = [name for name in CORE_PACKAGES if name in self._installed or which]
        if self.build and not which:
            day = f"--date {self.build.date}" if self.build.date else "--latest"
            which = f"{day} --variant {self.build.variant or 'cpu'}"
        python = self._interpreter.markers["python_version"]
        if self.build and any(
            tag.split("-")[1:2] == [f"cp{python.replace('.', '')}t"] for tag in self.build.tags
        ):
            python += "t"
        return (
            f"torch-nightlies resolve {' '.join(packages)} {which} --python {python} > nightly.txt"
            f" && {self._pip('install', '-r', 'nightly.txt')}"
        )


def version_source(torch: Installed) -> str:
    return read_text(torch.path_of("torch/version.py"))


def _build_of(torch: Installed) -> Build:
    source = version_source(torch)
    cuda = version_field(source, "cuda")
    variant = (
        _named_variant(torch.version)
        or _named_variant(version_field(source, "__version__") or "")
        or (cuda and plain_variant("cu" + "".join(cuda.split(".")[:2])))
    )
    day = build_date("torch", torch.version)
    return Build(
        torch.version, day, variant or None, git_version(source), torch.fields("WHEEL", "Tag")
    )


def _named_variant(version: str) -> str | None:
    """`rocm7.0` for `+rocm7.0.51831`, and `cpu` for `+cpu.cxx11.abi`."""
    parts = version.partition("+")[2].split(".")
    is_release = len(parts) > 2 and len(parts[2]) == 1  # rocm6.2.4, not a build number
    return plain_variant(".".join(parts[: 2 + is_release])) or plain_variant(parts[0])


def _status(pin: Pin, installed: str | None) -> Status:
    if installed is None:
        return "missing"
    if pin.accepts(installed):
        return "ok"
    try:
        have = Version(Version(installed).public)
        failed = [s for s in SpecifierSet(pin.specifier) if not s.contains(installed, True)]
        bound = Version(Version(failed[0].version.removesuffix(".*")).public)
    except (ValueError, IndexError):
        return "different"
    operator = failed[0].operator
    if have < bound or operator == ">":
        return "too old"
    # Two commits of one triton version have no order.
    return (
        "newer" if operator.startswith("<") or (have > bound and operator != "!=") else "different"
    )
