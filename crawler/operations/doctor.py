"""Examining an environment: its nightly, its pins, and where its libraries are."""

from __future__ import annotations

from typing import NamedTuple

from crawler.catalog.commits import commits_of
from crawler.catalog.index import index_of
from crawler.catalog.reader import Reader
from crawler.environment.build import Build
from crawler.environment.doctor import Doctor, Problem
from crawler.environment.interpreter import inspect_python
from crawler.environment.nvidia import locate
from crawler.environment.pin_checks import PinCheck
from crawler.formats.urls import UPSTREAM_INDEX
from crawler.model.errors import CrawlerError
from crawler.model.notices import Setbacks
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.tags import machine_of_tag
from crawler.model.wheel import Wheel


class Diagnosis(NamedTuple):
    python: str
    build: Build | None
    pins: list[PinCheck]
    problems: list[Problem]
    main_commit: str | None = None
    wheel: Wheel | None = None  # The installed torch, as the catalog has it.

    @property
    def has_errors(self) -> bool:
        return any(problem.severity == "error" for problem in self.problems)


def diagnose(settings: Settings, python_exe: str | None) -> Diagnosis:
    interpreter = inspect_python(python_exe)
    doctor = Doctor(interpreter)
    build = doctor.build
    index, main, wheel = UPSTREAM_INDEX, None, None
    try:
        with Reader(settings.db) as reader:
            index = index_of(reader, settings).root
            if build and build.date:
                main = commits_of(reader, build.date, build.commit).main
                wheel = _wheel_of(reader, build)
    except CrawlerError as error:
        settings.notify(Setbacks([f"going on without the catalog: {error}"]))
    return Diagnosis(
        interpreter.executable, build, doctor.pins, doctor.problems(index), main, wheel
    )


def locate_library(name: str, lib_name: str | None, python_exe: str | None) -> str:
    return locate(name, lib_name, inspect_python(python_exe).search_path)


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
