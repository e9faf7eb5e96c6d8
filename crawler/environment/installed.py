"""The distributions on a search path. Nothing in them is imported or run."""

from __future__ import annotations

import csv
import datetime as dt
import os
import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from crawler.model.commits import git_version, version_field
from crawler.model.gpus import CUDA_HEADER, architectures_in
from crawler.model.names import build_date, local_version, normalize_name
from crawler.model.packages import other_maker
from crawler.model.variants import is_preview, plain_variant, variant_named_by

# By the INSTALLER file. Their builds have plain versions, and pip must not replace them.
_PACKAGERS = {"conda": "a conda channel", "debian": "Debian", "rpm": "the system's packagers"}


class Installed:
    """One `.dist-info` folder. What cannot be read in it counts as empty."""

    def __init__(self, site: str, folder: str, place: int, is_linked: bool = False) -> None:
        self.site = site
        self._is_linked = is_linked  # By an `.egg-link` file, as `setup.py develop` writes.
        self.place = place  # Of `site` on the search path.
        self.folder = os.path.join(site, folder)
        name, _, self._named_version = os.path.splitext(folder)[0].partition("-")
        self.name = normalize_name(name)

    @cached_property
    def version(self) -> str:
        stated = self.fields("METADATA", "Version") or self.fields("PKG-INFO", "Version")
        return next(iter(stated), self._named_version.partition("-")[0])

    @cached_property
    def editable_path(self) -> str | None:
        """The source folder, if this is an editable install."""
        # Imported only now, since build scripts load this module just to find a library.
        import json
        from urllib.parse import urlsplit
        from urllib.request import url2pathname

        try:
            origin = json.loads(self.read("direct_url.json"))
            is_editable = origin["dir_info"]["editable"]
            return url2pathname(urlsplit(origin["url"]).path) if is_editable else None
        except (ValueError, LookupError, TypeError, AttributeError):
            return self.site if self._is_linked else None

    @cached_property
    def origin(self) -> str:
        """The URL that it was installed from. Empty if an installer found it on an index."""
        import json

        try:
            return str(json.loads(self.read("direct_url.json"))["url"]).partition("#")[0]
        except (ValueError, LookupError, TypeError):
            return ""

    @property
    def is_from_test_channel(self) -> bool:
        """Whether it is known to be a release candidate, from an index or a wheelhouse."""
        in_channel = re.search(r"/test/(?:([^/]+)/)?[^/]+\.whl$", self.origin)
        return bool(in_channel and (not in_channel[1] or plain_variant(in_channel[1])))

    @cached_property
    def requires(self) -> list[str]:
        return self.fields("METADATA", "Requires-Dist")

    @cached_property
    def files(self) -> list[str]:
        """Paths relative to `site`, with forward slashes. Empty without a RECORD."""
        try:
            rows = csv.reader(self.read("RECORD").splitlines())
            return sorted(row[0].replace("\\", "/") for row in rows if row)
        except csv.Error:
            return []

    def fields(self, file: str, name: str) -> list[str]:
        """Return the values of a header in a metadata file."""
        headers = re.sub(r"\n[ \t]+", " ", self.read(file).partition("\n\n")[0])
        return [value.strip() for value in re.findall(rf"^{name}:(.*)$", headers, re.M | re.I)]

    def read(self, file: str) -> str:
        return read_text(os.path.join(self.folder, file))

    def path_of(self, file: str) -> str:
        return os.path.normpath(os.path.join(self.site, file))


def read_text(path: str) -> str:
    """Read a file as UTF-8, or return nothing if it cannot be read."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def missing_files(distribution: Installed) -> list[str]:
    """List the files of its RECORD that the disk lacks, except those a sound install can lack.

    Those are bytecode, scripts, which `--target` puts elsewhere, and the `__init__.py` that
    NVIDIA's wheels share, which goes when any one of them is removed.
    """
    return [
        file
        for file in distribution.files
        if not (file.endswith(".pyc") or file.startswith("../") or file == "nvidia/__init__.py")
        and not os.path.exists(distribution.path_of(file))
    ]


def installed_on(search_path: Iterable[str]) -> list[Installed]:
    """List the distributions on a search path, in its order and then by name.

    Names come from the folders, where importlib.metadata would parse every METADATA to get
    them: that is slow, and one broken package would stop it.
    """
    found, links = [], set[str]()
    sites = dict.fromkeys(os.path.abspath(entry) for entry in search_path if isinstance(entry, str))
    for place, site in enumerate(sites):
        try:
            folders = sorted(os.listdir(site))
        except (OSError, ValueError):
            continue
        found += [
            Installed(site, folder, place, _project_of(folder, ".egg-info") in links)
            for folder in folders
            if folder.lower().endswith((".dist-info", ".egg-info"))
        ]
        links.update(filter(None, (_project_of(entry, ".egg-link") for entry in folders)))
    return found


def _project_of(entry: str, suffix: str) -> str | None:
    return normalize_name(entry.removesuffix(suffix)) if entry.endswith(suffix) else None


def by_name(distributions: list[Installed]) -> dict[str, Installed]:
    """Map each name to the copy that Python would find."""
    return {distribution.name: distribution for distribution in reversed(distributions)}


class Build(NamedTuple):
    """What an installed torch or companion says of how it was built."""

    version: str
    date: dt.date | None  # None unless it is one of PyTorch's nightlies.
    variant: str | None
    commit: str | None
    tags: list[str]
    architectures: tuple[str, ...]
    maker: str | None = None  # Who built it, if PyTorch did not.


def installed_build(package: Installed) -> Build:
    """Read a package's build from its metadata, its `version.py` and its headers."""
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
