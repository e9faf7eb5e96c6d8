"""Distributions that own the same files, so that each overwrites the other."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import combinations

from crawler.environment.installed import Installed
from crawler.environment.nvidia import split_name
from crawler.model.packages import is_triton


def twin_of(name: str, wanted: Collection[str]) -> str | None:
    """Find the wanted package that is the same library under another name.

    That is triton's other name, or an NVIDIA library for another CUDA. NVIDIA's wheels without a
    CUDA in their name have a folder of their own, and so have no twin.
    """
    library = _library_in(name)
    if not library or name in wanted:
        return None
    return next((other for other in wanted if _library_in(other) == library), None)


def _library_in(name: str) -> str | None:
    if is_triton(name):
        return "triton"
    library, cuda = split_name(name)
    return f"nvidia-{library}" if name.startswith("nvidia-") and cuda else None


def sharing_files_with(
    names: Collection[str], installed: Mapping[str, Installed]
) -> list[tuple[str, str]]:
    """Find the pairs of distributions that own one file, where either is among `names`."""
    owners = defaultdict(list)
    for name, one in sorted(installed.items()):
        for file in one.files:
            owners[one.site, file].append(name)
    pairs = {
        pair
        for (_, file), sharing in owners.items()
        if len(sharing) > 1 and _is_clash(file, [installed[name] for name in sharing])
        for pair in combinations(dict.fromkeys(sharing), 2)
    }
    return sorted(pair for pair in pairs if not set(pair).isdisjoint(names))


def _is_clash(file: str, owners: list[Installed]) -> bool:
    """Tell a real clash from a stray licence or test, or a namespace's `__init__.py`."""
    top, *below = file.split("/")
    if top in ("..", "tests", "test", "docs", "examples") or file.endswith(".pyc") or not below:
        return False
    if os.path.basename(file) != "__init__.py":
        return True
    # Each owner of a namespace has more files below it.
    folder = file.removesuffix("__init__.py")
    return any(
        not any(f.startswith(folder) and f != file and not f.endswith(".pyc") for f in one.files)
        for one in owners
    )
