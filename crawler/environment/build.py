"""Which build of torch, or of a companion, is installed. Its files are read, never imported."""

from __future__ import annotations

import datetime as dt
from typing import NamedTuple

from crawler.environment.installed import Installed, read_text
from crawler.formats.gpu_facts import CUDA_HEADER, architectures_in
from crawler.model.commits import git_version, version_field
from crawler.model.makers import other_maker
from crawler.model.names import build_date, local_version
from crawler.model.variants import is_preview, plain_variant, variant_named_by

# By the INSTALLER file. Their builds have plain versions, and pip must not replace them.
_PACKAGERS = {"conda": "a conda channel", "debian": "Debian", "rpm": "the system's packagers"}


class Build(NamedTuple):
    version: str
    date: dt.date | None  # None unless it is one of PyTorch's nightlies.
    variant: str | None
    commit: str | None
    tags: list[str]
    architectures: tuple[str, ...]
    maker: str | None = None  # Who built it, if PyTorch did not.


def installed_build(package: Installed) -> Build:
    source = read_text(package.path_of(f"{package.name}/version.py"))
    cuda = version_field(source, "cuda")
    in_source = version_field(source, "__version__") or ""
    # Stable releases leave the variant out of their metadata.
    variant = (
        variant_named_by(local_version(package.version))
        or variant_named_by(local_version(in_source))
        or (cuda and plain_variant("cu" + "".join(cuda.split(".")[:2])))
    )
    maker = other_maker(package.name, package.version)
    if not maker and not build_date(package.name, package.version):
        maker = _PACKAGERS.get(package.read("INSTALLER").strip())
    if maker and variant and is_preview(variant):  # That is a folder of PyTorch's index.
        variant = None
    return Build(
        version=package.version,
        date=None if maker else build_date(package.name, package.version),
        variant=variant or None,
        commit=git_version(source),
        tags=package.fields("WHEEL", "Tag"),
        architectures=architectures_in(read_text(package.path_of(CUDA_HEADER))),
        maker=maker,
    )
