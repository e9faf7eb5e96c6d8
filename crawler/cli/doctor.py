"""Report which nightly is installed, and check its pins. It never imports torch."""

from __future__ import annotations

import argparse

from crawler.catalog.commits import commits_of
from crawler.catalog.reader import Reader
from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.environment.build import Build
from crawler.environment.doctor import Doctor
from crawler.environment.interpreter import inspect_python
from crawler.errors import CrawlerError
from crawler.formats.selectors import Selection
from crawler.formats.tags import machine_of_tag
from crawler.formats.text import align, printable
from crawler.model import UPSTREAM_INDEX, Wheel


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_python_exe(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    interpreter = inspect_python(arguments.python_exe)
    doctor = Doctor(interpreter)
    index, facts = UPSTREAM_INDEX, _facts(doctor.build)
    try:
        with Reader(arguments.db) as reader:
            index = reader.setting("index_url") or index
            facts |= _from_catalog(reader, doctor.build)
    except CrawlerError as error:
        note(f"Going on without the catalog: {error}")
    problems = doctor.problems(index)
    if arguments.format == "json":
        print_json(
            {
                "python": interpreter.executable,
                "torch": facts if doctor.build else None,
                "pins": [check._asdict() for check in doctor.pins],
                "problems": [problem._asdict() for problem in problems],
            }
        )
    else:
        known = [(_LABELS[name], str(value)) for name, value in facts.items() if value]
        lines = align([("Python", interpreter.executable), *known])
        if doctor.build and not doctor.build.date:
            lines.append("This torch is not a nightly.")
        if doctor.pins:
            rows = [
                (c.package, c.pinned_by, _short(c.pin), c.installed or "-", c.status)
                for c in doctor.pins
            ]
            lines += ["", *align([("PACKAGE", "PINNED BY", "PIN", "INSTALLED", "STATUS"), *rows])]
        for severity, message, fix in problems:
            lines += ["", printable(f"{severity}: {message}"), printable(f"  {fix}")]
        print_lines(lines if problems else [*lines, "", "No problems found."])
    return int(any(problem.severity == "error" for problem in problems))


_LABELS = {
    "version": "torch",
    "date": "Nightly of",
    "variant": "Variant",
    "commit": "Commit (git_version)",
    "main_commit": "Commit on main",
    "state": "State",
    "url": "URL",
}


def _facts(build: Build | None) -> dict[str, object]:
    return {name: getattr(build, name, None) for name in _LABELS}


def _short(pin: str) -> str:
    """Without extras, which the rows below it spell out."""
    return pin.rpartition("]")[2] or "any"


def _from_catalog(reader: Reader, build: Build | None) -> dict[str, object]:
    if not build or not build.date:
        return {}
    variants = (build.variant,) if build.variant else ()
    of_day = reader.wheels(Selection(build.date, build.date, ("torch",), variants))
    wheels = [wheel for wheel in of_day if _is_installed(wheel, build)]
    facts: dict[str, object] = {"main_commit": commits_of(reader, build.date, build.commit).main}
    # Several can match, as one name lies in more than one folder; then none is certain.
    return facts | {"state": wheels[0].state, "url": wheels[0].url} if len(wheels) == 1 else facts


def _is_installed(wheel: Wheel, build: Build) -> bool:
    """By Python and machine: upstream renames platform tags without changing the WHEEL file."""
    return wheel.version == build.version and any(
        tag.startswith(f"{wheel.python}-{wheel.abi}-")
        and machine_of_tag(tag.rpartition("-")[2]) == machine_of_tag(wheel.platform)
        for tag in build.tags
    )
