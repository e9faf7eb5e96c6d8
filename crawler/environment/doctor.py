"""Checking what is installed against what its torch was built for."""

from __future__ import annotations

import os
import shlex
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from crawler.environment.build import Build, installed_build
from crawler.environment.installed import by_name, installed_on, read_text
from crawler.environment.interpreter import Interpreter
from crawler.environment.nvidia import libraries_of, split_name
from crawler.environment.pin_checks import PinCheck, check_pin
from crawler.formats.pins import Pin, Pins, pins_for
from crawler.model.packages import COMPANIONS, CORE_PACKAGES, is_triton


class Problem(NamedTuple):
    severity: Literal["error", "note"]
    message: str
    fix: str


class Doctor:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self._installed = by_name(installed_on(interpreter.search_path))
        torch = self._installed.get("torch")
        self.build = installed_build(torch) if torch else None
        self.pins = [check_pin(by, pin, self._installed.get(pin.name)) for by, pin in self._pins()]

    def problems(self, index: str) -> list[Problem]:
        """Errors first. `index` is where the commands that mend them should find triton."""
        if not self.build:
            fix = self._reinstall_set(index)
            return [Problem("error", "torch is not installed.", fix)]
        found = [
            *(self._broken_pin(check, index) for check in self.pins if check.status != "ok"),
            *self._double_owners(index),
            *self._other_variants(self.build, index),
            *self._shadowed_libraries(),
            *self._unreadable_pins(),
        ]
        return sorted(found, key=lambda problem: problem.severity)

    def _pins(self) -> Iterator[tuple[str, Pin]]:
        for pin in self._pins_of("torch").applicable:
            if pin.name.startswith(("nvidia-", "cuda-")) or is_triton(pin.name):
                yield "torch", pin
            if pin.name == "cuda-toolkit" and (toolkit := self._installed.get(pin.name)):
                extras = (self._pins_of(pin.name, extra).applicable for extra in pin.extras)
                # Another toolkit's versions are not the ones that torch was built for.
                is_pinned = pin.accepts(toolkit.version)
                for library in dict.fromkeys(library for pins in extras for library in pins):
                    yield pin.name, library if is_pinned else Pin(library.name, "")
        for name in COMPANIONS:
            yield from ((name, p) for p in self._pins_of(name).applicable if p.name == "torch")

    def _pins_of(self, name: str, extra: str = "") -> Pins:
        requires = self._installed[name].requires if name in self._installed else []
        return pins_for(requires, {**self._interpreter.markers, "extra": extra})

    def _unreadable_pins(self) -> Iterator[Problem]:
        for name in (*CORE_PACKAGES, "cuda-toolkit"):
            for line in self._pins_of(name).unreadable:
                message = f"{name}'s requirement {line!r} cannot be read, and was not checked."
                yield Problem("note", message, self._pip("check"))

    def _broken_pin(self, check: PinCheck, index: str) -> Problem:
        name, by, pin, installed, status = check
        found = f"{installed} is installed ({status})" if installed else "it is not installed"
        message = f"{by} pins {name}{pin}, but {found}."
        if name == "torch":  # A companion's compiled code fits that one torch, and no newer.
            return Problem("error", message, self._reinstall_set(index))
        fix = self._install(name, pin, index, force=status == "damaged")
        return Problem("note" if status == "newer" else "error", message, fix)

    def _double_owners(self, index: str) -> Iterator[Problem]:
        groups = defaultdict(list)
        for name in sorted(self._installed):
            if name.startswith("nvidia-") or is_triton(name):
                groups["triton" if is_triton(name) else split_name(name).library].append(name)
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
        folders = [set(map(os.path.dirname, libraries_of(self._installed[name]))) for name in names]
        suffixed = sum(split_name(name).cuda is not None for name in names)
        return len(names) == 2 and suffixed == 1 and all(folders) and not folders[0] & folders[1]

    def _other_variants(self, build: Build, index: str) -> Iterator[Problem]:
        # The xpu folder has held companions that are named +cpu.
        fitting = (None, build.variant, "cpu" if build.variant == "xpu" else None)
        for name in filter(self._installed.__contains__, COMPANIONS):
            variant = installed_build(self._installed[name]).variant
            if build.variant and variant not in fitting:
                message = f"{name} is built for {variant}, but torch for {build.variant}."
                yield Problem("error", message, self._reinstall_set(index))

    def _shadowed_libraries(self) -> Iterator[Problem]:
        folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
        for name in sorted(name for name in self._installed if name.startswith("nvidia-")):
            copies = (
                (folder, copy)
                for library in libraries_of(self._installed[name])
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

    def _pip(self, *arguments: str) -> str:
        python = self._interpreter.executable
        if "pip" not in self._installed and "\nuv = " in read_text(
            f"{os.path.dirname(python)}/../pyvenv.cfg"
        ):
            return shlex.join(
                ("uv", "pip", *(a for a in arguments if a != "-y"), "--python", python)
            )
        return shlex.join((python, "-m", "pip", *arguments))

    def _install(self, name: str, pin: str, index: str, *, force: bool = False) -> str:
        is_nightly = is_triton(name) and ("+" in pin or name != "triton")
        options = ["--force-reinstall"] * force + ["--no-deps"] * (force or is_nightly)
        return self._pip("install", *options, *["--index-url", index] * is_nightly, name + pin)

    def _reinstall_set(self, index: str) -> str:
        """The installed torch with companions that fit it, or else the latest nightly."""
        build = self.build
        packages = [name for name in CORE_PACKAGES if name in self._installed or not build]
        variant = (build and build.variant) or "cpu"
        if build and not build.date:
            stable = index.removesuffix("nightly/") + variant
            pinned = (f"torch=={build.version.partition('+')[0]}", *packages[1:])
            return self._pip("install", "--force-reinstall", "--index-url", stable, *pinned)
        python = self._interpreter.markers["python_version"]
        python += "t" * any(
            f"-cp{python.replace('.', '')}t-" in tag for tag in (build.tags if build else ())
        )
        day = f"--date {build.date}" if build else "--latest"
        return (
            f"torch-nightlies resolve {' '.join(packages)} {day} --variant {variant}"
            f" --python {python} > nightly.txt && {self._pip('install', '-r', 'nightly.txt')}"
        )
