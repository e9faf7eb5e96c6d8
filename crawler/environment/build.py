"""Which build of torch, or of a companion, is installed. Its files are read, never imported."""

from __future__ import annotations

import datetime as dt
from typing import NamedTuple

from crawler.environment.installed import Installed, read_text
from crawler.formats.commits import git_version, version_field
from crawler.model.names import build_date, local_version
from crawler.model.variants import plain_variant


class Build(NamedTuple):
    version: str
    date: dt.date | None  # None unless it is a nightly.
    variant: str | None
    commit: str | None
    tags: list[str]


def installed_build(package: Installed) -> Build:
    source = read_text(package.path_of(f"{package.name}/version.py"))
    cuda = version_field(source, "cuda")
    # Stable releases leave the variant out of their metadata.
    variant = (
        _named_variant(package.version)
        or _named_variant(version_field(source, "__version__") or "")
        or (cuda and plain_variant("cu" + "".join(cuda.split(".")[:2])))
    )
    return Build(
        version=package.version,
        date=build_date(package.name, package.version),
        variant=variant or None,
        commit=git_version(source),
        tags=package.fields("WHEEL", "Tag"),
    )


def _named_variant(version: str) -> str | None:
    """`rocm7.0` for `+rocm7.0.51831`, and `cpu` for `+cpu.cxx11.abi`."""
    parts = local_version(version).split(".")
    is_release = len(parts) > 2 and len(parts[2]) == 1  # rocm6.2.4, not a build number
    return plain_variant(".".join(parts[: 2 + is_release])) or plain_variant(parts[0])
