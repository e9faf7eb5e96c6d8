"""Examining an environment: its nightly, its pins, and where its libraries are."""

from __future__ import annotations

import datetime as dt
import os
from typing import NamedTuple

from crawler.catalog.commits import commits_of
from crawler.catalog.evidence import Evidence
from crawler.catalog.index import asked_index, index_of
from crawler.catalog.reader import Reader
from crawler.doctor.checks import Doctor, Problem
from crawler.doctor.fixes import Fixes
from crawler.environment.build import Build
from crawler.environment.interpreter import Interpreter, python_to_examine
from crawler.environment.nvidia import Location, locate
from crawler.environment.pin_checks import PinCheck
from crawler.model.errors import CrawlerError
from crawler.model.gaps import Gaps
from crawler.model.gpus import Fit, Hardware, fit_of
from crawler.model.notices import Setbacks
from crawler.model.packages import CORE_PACKAGES
from crawler.model.selection import Selection
from crawler.model.selectors import parse_several
from crawler.model.settings import Settings, catalog_path
from crawler.model.tags import machine_of_tag
from crawler.model.target import Target
from crawler.model.urls import UPSTREAM_INDEX
from crawler.model.wheel import Wheel
from crawler.request.arguments import Named, hardware_named
from crawler.resolver.outcomes import Blocked
from crawler.resolver.resolver import Resolver


class Misfit(NamedTuple):
    """The installed torch cannot run on this GPU, or else it is not certain that it can."""

    fit: Fit
    hardware: Hardware
    fix: str


class Diagnosis(NamedTuple):
    python: str
    build: Build | None
    pins: list[PinCheck]
    problems: list[Problem]
    main_commit: str | None = None
    wheel: Wheel | None = None  # The installed torch, as the catalog has it.
    misfit: Misfit | None = None

    @property
    def has_errors(self) -> bool:
        is_misfit = self.misfit is not None and self.misfit.fit.is_misfit
        return is_misfit or any(problem.severity == "error" for problem in self.problems)


def _day_with_a_set(
    reader: Reader, interpreter: Interpreter, build: Build, day: dt.date
) -> dt.date | None:
    """That day, or the nearest, if the catalog can tell."""
    packages = [name for name in CORE_PACKAGES if name in interpreter.installed]
    target = Target(build.variant or "cpu", interpreter.python, interpreter.platform)
    found = Resolver(Evidence(reader), target, packages, Gaps(), strict=True).explained(day)
    if not isinstance(found, Blocked):
        return day
    others = filter(None, (found.before, found.after) if found.no_set.is_certain else ())
    return min(others, key=lambda other: abs(other - day), default=None)


def diagnose(settings: Settings, python_exe: str | None, named: Named) -> Diagnosis:
    """Of `named`, only the GPU and the driver count."""
    interpreter, hardware = python_to_examine(python_exe), hardware_named(named)
    doctor = Doctor(interpreter)
    build, asked = doctor.build, asked_index(settings)
    index, main, wheel, day = UPSTREAM_INDEX, None, None, None
    try:
        with Reader(settings.db) as reader:
            index = index_of(reader, settings).root
            if build and build.date:
                main = commits_of(reader, build.date, build.commit).main
                wheel = _wheel_of(reader, build)
                day = _day_with_a_set(reader, interpreter, build, build.date)
    except CrawlerError as error:
        settings.notify(Setbacks([f"going on without the catalog: {error}"]))
    catalog = ["--db", catalog_path(settings.db)] if settings.db else []
    fixes = Fixes(interpreter, build, asked.root if asked else index, day, catalog)
    misfit = None
    if build and build.variant:
        fit = fit_of(build.variant, build.architectures, hardware, interpreter.platform.system)
        if fit.is_misfit:
            gpus = [f"--gpu={gpu}" for gpu in parse_several(named.gpu, str)]
            driver = [f"--driver={named.driver}"] if named.driver else []
            misfit = Misfit(fit, hardware, fixes.for_the_gpu([*gpus, *driver]))
        elif fit.why == "compat driver" and hardware.compat:
            folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
            first = dict.fromkeys(filter(None, (hardware.compat.folder, *folders)))
            misfit = Misfit(fit, hardware, fixes.library_path(list(first)))
        elif fit.why == "unknown order":
            misfit = Misfit(fit, hardware, "export CUDA_DEVICE_ORDER=PCI_BUS_ID")
    problems = doctor.problems(fixes)
    return Diagnosis(interpreter.executable, build, doctor.pins, problems, main, wheel, misfit)


def locate_library(name: str, lib_name: str | None, python_exe: str | None) -> Location:
    return locate(name, lib_name, python_to_examine(python_exe).search_path)


def _wheel_of(reader: Reader, build: Build) -> Wheel | None:
    variants = (build.variant,) if build.variant else ()
    of_day = reader.wheels(Selection(build.date, build.date, ("torch",), variants))
    wheels = [wheel for wheel in of_day if _is_installed(wheel, build)]
    # Several can match, as one name lies in more than one folder; then none is certain.
    return wheels.pop() if len(wheels) == 1 else None


def _is_installed(wheel: Wheel, build: Build) -> bool:
    """By Python and machine: upstream renames platform tags without changing the WHEEL file."""
    own = f"{wheel.python}-{wheel.abi}-"
    return wheel.version == build.version and any(
        tag.startswith(own)
        and machine_of_tag(tag.removeprefix(own)) == machine_of_tag(wheel.platform)
        for tag in build.tags
    )
