"""Environment markers that pick out targets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from crawler.model.tags import Platform, Python
from crawler.model.target import WINDOWS, Target, marker_environment


def marker_for(targets: Iterable[Target]) -> str:
    """In single quotes, which suit a requirements file and a TOML string alike."""
    clauses = platform_markers(targets)
    return " or ".join(f"({clause})" if len(clauses) > 1 else clause for clause in clauses)


def platform_markers(targets: Iterable[Target]) -> list[str]:
    """One for each platform, with its Pythons."""
    pythons: dict[Platform, set[tuple[int, int]]] = defaultdict(set)
    for _, python, platform in targets:
        pythons[platform.machine].add((python.major, python.minor))
    return [
        f"{_platform(machine)} and {_pythons(sorted(pythons[machine]))}"
        for machine in sorted(pythons)
    ]


def told_apart(one: Target, other: Target) -> bool:
    """No marker shows a free-threaded Python, or the version of the C library."""
    return marker_for([one]) != marker_for([other])


def _platform(machine: Platform) -> str:
    markers = marker_environment(Python(3, 0), machine)
    names = [markers["platform_machine"]]
    if machine == WINDOWS:  # What older releases of uv take it for, from another system.
        names.append("x86_64")
    processor = _any_of([f"platform_machine == '{name}'" for name in names])
    return f"sys_platform == '{markers['sys_platform']}' and {processor}"


def _pythons(versions: list[tuple[int, int]]) -> str:
    return _any_of([f"python_version == '{major}.{minor}'" for major, minor in versions])


def _any_of(conditions: list[str]) -> str:
    either = " or ".join(conditions)
    return f"({either})" if len(conditions) > 1 else either
