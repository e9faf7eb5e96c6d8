"""What an interrupted or overlapping install leaves: lost files, and a second dist-info folder."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from crawler.environment.installed import Installed, installed_on, missing_files, read_text
from crawler.model.commits import version_field
from crawler.model.names import public_version


class Duplicates(NamedTuple):
    """Records of one package, at different versions, in one folder."""

    records: list[Installed]
    current: Installed | None  # The one that the package's own version.py agrees with.


def lost_code(distribution: Installed) -> list[str]:
    """Its missing modules and libraries. Images are often slimmed of tests and headers."""
    return [
        file
        for file in missing_files(distribution)
        if re.search(r"\.(py|so(\.[0-9]+)*|pyd|dll|dylib)$", file)
        and not re.search(r"(^|/)(tests?|docs|examples)/", file)
    ]


def duplicates_on(search_path: Iterable[str]) -> dict[str, Duplicates]:
    """By name, for the folder that Python imports each package from."""
    copies = defaultdict(list)
    for one in installed_on(search_path):
        copies[one.name].append(one)
    found = {}
    for name, (first, *others) in copies.items():
        records = [first, *(one for one in others if one.site == first.site)]
        if len(records) > 1 and len({one.version for one in records}) > 1:
            found[name] = Duplicates(records, _current(records))
    return found


def _current(records: list[Installed]) -> Installed | None:
    first, *_ = records
    source = read_text(first.path_of(f"{first.name.replace('-', '_')}/version.py"))
    version = version_field(source, "__version__") or ""
    # A stable release's metadata leaves out the local part that its source has.
    agreeing = [one for one in records if one.version in (version, public_version(version))]
    return agreeing[0] if len(agreeing) == 1 else None
