"""Find the problems of an environment, each with its fix."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

from crawler.doctor.fixes import Fixes
from crawler.doctor.packages import (
    PinCheck,
    check_pin,
    duplicates_on,
    installed_companions,
    lost_code,
    mismatches,
    release_of,
)
from crawler.environment.installed import Build, installed_build, missing_files
from crawler.environment.interpreter import Interpreter
from crawler.environment.nvidia import libraries_of, split_name
from crawler.environment.ownership import sharing_files_with
from crawler.model.metadata import Evaluated, evaluate_requirements
from crawler.model.names import base_version, build_date
from crawler.model.packages import COMPANIONS, CORE_PACKAGES, is_triton
from crawler.model.requirements import Requirement, satisfies
from crawler.model.text import count


class Problem(NamedTuple):
    severity: Literal["error", "note"]
    message: str
    fix: str


def _then(first: str, second: str) -> str:
    """Join two fixes into one line. The second may be only a comment."""
    return f"{first}  {second}" if second.startswith("#") else f"{first} && {second}"


class Doctor:
    """Check what is installed against what its torch was built for."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self._duplicates = duplicates_on(interpreter.search_path)
        current = {name: one.current for name, one in self._duplicates.items() if one.current}
        self._installed = {**interpreter.installed, **current}
        self._companions = installed_companions(self._installed)
        torch = self._installed.get("torch")
        self.build = installed_build(torch) if torch else None
        self.release = release_of(torch, self.build) if torch and self.build else None
        self.pins = [check_pin(by, pin, self._installed.get(pin.name)) for by, pin in self._pins()]

    def problems(self, fixes: Fixes) -> list[Problem]:
        """Return every problem, errors first."""
        if not self.build:
            return [Problem("error", "torch is not installed.", fixes.whole_set())]
        found = [
            *self._duplicate_records(fixes),
            *self._lost_files(fixes),
            *(self._broken_pin(check, fixes) for check in self.pins if check.status != "ok"),
            *self._shared_files(fixes),
            *self._other_builds(self.build, fixes),
            *self._shadowed_libraries(fixes),
            *self._unreadable_pins(fixes),
        ]
        return sorted(found, key=lambda problem: problem.severity)

    def _pins(self) -> Iterator[tuple[str, Requirement]]:
        for pin in self._pins_of("torch").applicable:
            if pin.specifier or pin.name.startswith(("nvidia-", "cuda-")) or is_triton(pin.name):
                yield "torch", pin
            if pin.extras and (bundle := self._installed.get(pin.name)):
                extras = (self._pins_of(pin.name, extra).applicable for extra in pin.extras)
                # Another toolkit's versions are not the ones that torch was built for.
                is_pinned = pin.accepts(bundle.version)
                for library in dict.fromkeys(library for pins in extras for library in pins):
                    yield pin.name, library if is_pinned else Requirement(library.name, "")
        for name in self._installed if self.build else ():
            own = (pin for pin in self._pins_of(name).applicable if pin.name == "torch")
            yield from ((name, pin) for pin in own if pin.specifier or name in COMPANIONS)

    def _pins_of(self, name: str, extra: str = "") -> Evaluated:
        requires = self._installed[name].requires if name in self._installed else []
        return evaluate_requirements(requires, {**self._interpreter.markers, "extra": extra})

    def _unreadable_pins(self, fixes: Fixes) -> Iterator[Problem]:
        for name in (*CORE_PACKAGES, "cuda-toolkit"):
            for line in self._pins_of(name).unreadable:
                message = f"{name}'s requirement {line!r} cannot be read, and was not checked."
                yield Problem("note", message, fixes.pip("check"))

    def _broken_pin(self, check: PinCheck, fixes: Fixes) -> Problem:
        name, by, pin, installed, status = check
        found = f"{installed} is installed ({status})" if installed else "it is not installed"
        message = f"{by} pins {name}{pin}, but {found}."
        if name != "torch":
            fix = fixes.package(name, pin, force=status == "damaged")
            return Problem("note" if status == "newer" else "error", message, fix)
        # Their compiled code fits that one torch, and no newer.
        if by in COMPANIONS or (self._is_nightly(by) and pin.startswith("==")):
            return Problem("error", message, fixes.whole_set(by))
        # `2.10.0.dev...` is below `2.10`, though it is what such a bound is written for.
        release = base_version(installed or "")
        is_only_early = "==" not in pin and satisfies(release, pin)
        return Problem("note" if is_only_early else "error", message, fixes.removal(by))

    def _is_nightly(self, name: str) -> bool:
        return name in self._companions and bool(build_date(name, self._installed[name].version))

    def _reinstall(self, name: str, fixes: Fixes) -> str:
        if name in CORE_PACKAGES or self._is_nightly(name):
            return fixes.whole_set(name)
        pins = (check.pin for check in self.pins if check.package == name and check.pin)
        return fixes.package(name, next(pins, f"=={self._installed[name].version}"), force=True)

    def _duplicate_records(self, fixes: Fixes) -> Iterator[Problem]:
        ours = {"torch", *self._companions, *(check.package for check in self.pins)}
        for name in sorted(ours & self._duplicates.keys()):
            records, current = self._duplicates[name]
            folders = " and ".join(os.path.basename(one.folder) for one in records)
            message = f"{name} is recorded more than once, by {folders}."
            if current:  # Uninstalling the other would take this one's files with it.
                stale = (one.folder for one in records if one is not current)
                message += f" Its files are those of {current.version}."
                yield Problem("error", message, fixes.folder_removal(*stale))
            else:
                removal = fixes.folder_removal(*(one.folder for one in records))
                back = self._reinstall(name, fixes)
                yield Problem("error", message, _then(removal, back))

    def _lost_files(self, fixes: Fixes) -> Iterator[Problem]:
        pinned = {check.package for check in self.pins if check.status == "damaged"}
        for name in ("torch", *self._companions):
            if name in pinned or not (missing := missing_files(self._installed[name])):
                continue
            code = lost_code(self._installed[name])
            first, *_ = code or missing
            message = f"{name} has lost {count(len(missing), 'file')}, such as {first}."
            yield Problem("error" if code else "note", message, self._reinstall(name, fixes))

    def _shared_files(self, fixes: Fixes) -> Iterator[Problem]:
        pinned = {check.package: check.pin for check in self.pins}
        groups = defaultdict(list)
        for name in sorted(self._installed):
            if name.startswith("nvidia-") or is_triton(name):
                groups["triton" if is_triton(name) else split_name(name).library].append(name)
        for pair in sharing_files_with({*pinned, *CORE_PACKAGES}, self._installed):
            if not any(set(pair) <= set(names) for names in groups.values()):
                groups[" ".join(pair)] = list(pair)
        for library, names in groups.items():
            if len(names) < 2:
                continue
            kept = next((name for name in names if name in (*pinned, *CORE_PACKAGES)), names[-1])
            # Removing one takes the shared files with it, so all go, and one comes back.
            pin = pinned.get(kept) or f"=={self._installed[kept].version}"
            back = fixes.whole_set() if kept in CORE_PACKAGES else fixes.package(kept, pin)
            fix, both = _then(fixes.removal(*names), back), " and ".join(names)
            if " " in library:
                yield Problem("error", f"{both} both own some of the same files.", fix)
            elif self._use_separate_folders(names):
                yield Problem("note", f"{both} each have a copy of {library}.", fix)
            else:
                yield Problem("error", f"{both} both own {library}.", fix)

    def _use_separate_folders(self, names: list[str]) -> bool:
        """Return whether two wheels of one NVIDIA library use separate folders.

        CUDA 13's unsuffixed wheels have a folder of their own, and can sit beside CUDA 12's.
        """
        folders = [set(map(os.path.dirname, libraries_of(self._installed[name]))) for name in names]
        suffixed = sum(split_name(name).cuda is not None for name in names)
        return len(names) == 2 and suffixed == 1 and all(folders) and not folders[0] & folders[1]

    def _other_builds(self, torch: Build, fixes: Fixes) -> Iterator[Problem]:
        for name in self._companions:
            pins = [pin for pin in self._pins_of(name).applicable if pin.name == "torch"]
            for message, is_error in mismatches(torch, self._installed[name], pins):
                yield Problem("error" if is_error else "note", message, fixes.whole_set(name))

    def _shadowed_libraries(self, fixes: Fixes) -> Iterator[Problem]:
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
            for culprit, copy in islice(copies, 1):
                message = f"{copy} is on LD_LIBRARY_PATH, and may load before {name}'s."
                rest = [folder for folder in folders if folder != culprit]
                yield Problem("note", message, fixes.library_path(rest))
