"""Which build of torch, or of a companion, is installed. Its files are read, never imported."""

from __future__ import annotations

import datetime as dt
from typing import NamedTuple

from crawler.environment.installed import Installed, read_text
from crawler.formats.commits import git_version, version_field
from crawler.formats.gpu_facts import CUDA_HEADER, architectures_in
from crawler.model.names import build_date, local_version
from crawler.model.variants import plain_variant, variant_named_by


class Build(NamedTuple):
    version: str
    date: dt.date | None  # None unless it is a nightly.
    variant: str | None
    commit: str | None
    tags: list[str]
    architectures: tuple[str, ...]


def installed_build(package: Installed) -> Build:
    source = read_text(package.path_of(f"{package.name}/version.py"))
    cuda = version_field(source, "cuda")
    # Stable releases leave the variant out of their metadata.
    variant = (
        variant_named_by(local_version(package.version))
        or variant_named_by(local_version(version_field(source, "__version__") or ""))
        or (cuda and plain_variant("cu" + "".join(cuda.split(".")[:2])))
    )
    return Build(
        version=package.version,
        date=build_date(package.name, package.version),
        variant=variant or None,
        commit=git_version(source),
        tags=package.fields("WHEEL", "Tag"),
        architectures=architectures_in(read_text(package.path_of(CUDA_HEADER))),
    )
