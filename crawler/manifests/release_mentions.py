"""Find the releases of PyTorch's packages that any kind of text pins, and what gives their variant.

A nightly's version shows what it is, but a release's looks like any other number. So this takes
only exact pins, and where a text has several for one package, the kind that says what is installed.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from urllib.parse import unquote

from crawler.manifests.mentions import (
    MAX_PINS,
    index_variants,
    label_of,
    marker_after,
    other_builds_in,
    package_named_by,
    reported_variant,
    without_comments,
    without_files,
)
from crawler.manifests.requirements import ParsedRequirement, requirement_of_wheel
from crawler.manifests.user_text import clean_pasted
from crawler.model.builds import Channel
from crawler.model.errors import InputError
from crawler.model.names import build_date, local_version, parse_wheel_path, public_version
from crawler.model.packages import CORE_PACKAGES, other_maker
from crawler.model.selectors import RELEASE_VERSION, final_version
from crawler.model.variants import plain_variant, variant_named_by

_VERSION = re.compile(
    rf"(?<![a-z0-9.+]){RELEASE_VERSION}(?=\.dist-info|(?![\w*+]|\.[\w*]|-(?:dev|rc)))"
)
_WHEEL = re.compile(r"(?<![\w.%+!:/@-])[\w.%+!:/@-]{1,4000}\.whl\b")
_INDEX = re.compile(r"/whl/(test\b/?)?([a-z][\w.-]*\w)?")
_REMOVED = re.compile(r"(?:uninstall(?:ing|ed)|found existing installation).*")
# conda's build strings, and the tags of Docker images.
_BUILD_STRING = re.compile(r"[= \t-]+(?:py[\d.]+_)?(?:cu(?:da)?(\d\d)\.?(\d)|(cpu))(?![a-z0-9])")
# torch pins these exactly, and their versions are CUDA's own. Those of cuBLAS or cuDNN are not.
_CUDA_LIBRARY = re.compile(
    r"(?<![\w-])nvidia[-_]cuda[-_](?:runtime|nvrtc|cupti)(?:[-_]cu\d\d)?"
    r"""(?:["',\s:{]{1,20}version)?["'\s=:|,-]{1,80}(\d\d)\.(\d)\.\d"""
)


class _Source(IntEnum):
    """Where a version stands. The lowest one that a package has is believed."""

    REPORT_HEADER = 0  # The torch that was imported.
    LOCKED = 1  # A wheel's name, or a field of a lock file, which also quotes others' wishes.
    PIN = 2
    CONDA_LINE = 3  # In a report, often of another environment than pip's lines.


@dataclass
class ReleaseMentions:
    """The release pins that were found in some texts, and what their other lines say."""

    pins: list[ParsedRequirement] = field(default_factory=list)
    channels: set[Channel] = field(default_factory=set)  # That a URL or an `rc` gives.
    variants: list[str] = field(default_factory=list)  # Of a report's header, or of index URLs.
    library_variants: set[str] = field(default_factory=set)  # Of NVIDIA's libraries.
    has_candidate_number: bool = False

    def add(self, other: ReleaseMentions) -> None:
        self.pins = list(dict.fromkeys((*self.pins, *other.pins)))
        self.channels |= other.channels
        self.variants = list(dict.fromkeys((*self.variants, *other.variants)))
        self.library_variants |= other.library_variants
        self.has_candidate_number |= other.has_candidate_number


def find_release_mentions(text: str, packages: Collection[str]) -> ReleaseMentions:
    """Scan a text, outside its comments, for exact pins of these packages' releases."""
    text = without_comments(clean_pasted(text))
    found = ReleaseMentions()
    wheels = [(_Source.LOCKED, pin) for pin in _wheels(text, packages, found)]
    words = _REMOVED.sub("", without_files(text))
    others = {(one.package, public_version(one.version)) for one in other_builds_in(text, packages)}
    pins = [
        (source, pin)
        for source, pin in (*wheels, *_pins(words, packages, found))
        if (pin.name, public_version(pin.version or "")) not in others
    ]
    best = {pin.name: source for source, pin in sorted(pins, key=lambda one: -one[0])}
    found.pins = list(dict.fromkeys(pin for source, pin in pins if source == best[pin.name]))
    indexes = _INDEX.findall(words)
    if any(is_test for is_test, _ in indexes):
        found.channels.add("test")
    of_indexes = [*(name for _, name in indexes if plain_variant(name)), *index_variants(words)]
    found.variants = list(dict.fromkeys(reported_variant(words) or found.variants or of_indexes))
    found.library_variants = {f"cu{major}{minor}" for major, minor in _CUDA_LIBRARY.findall(words)}
    return found


def _wheels(
    text: str, packages: Collection[str], found: ReleaseMentions
) -> Iterator[ParsedRequirement]:
    for word in dict.fromkeys(_WHEEL.findall(text)):
        *folders, name = unquote(unquote(word)).split("/")
        wheel = parse_wheel_path(name.rpartition("@")[2])
        if not (wheel and wheel.package in packages and _is_release(wheel.package, wheel.version)):
            continue
        variant = folders.pop() if folders and plain_variant(folders[-1]) else None
        if folders[-1:] == ["nightly"]:  # That channel has a few undated files.
            continue
        if folders[-2:] == ["whl", "test"] or (variant and folders[-1:] == ["test"]):
            found.channels.add("test")
        elif folders[-1:] == ["whl"]:
            found.channels.add("stable")
        yield requirement_of_wheel(wheel._replace(folder=f"{variant}/" if variant else ""))


def _pins(
    text: str, packages: Collection[str], found: ReleaseMentions
) -> Iterator[tuple[_Source, ParsedRequirement]]:
    for number, match in enumerate(_VERSION.finditer(text)):
        if number == MAX_PINS:
            raise InputError(f"it names more than {MAX_PINS:,} versions")
        label = label_of(text, match)
        if not label or (name := package_named_by(label["name"], text, match)) not in packages:
            continue
        is_pin = label["operator"] in ("==", "===")
        # In a sentence, or to conda, 2.9 means any of 2.9's releases.
        is_exact = is_pin or (label["operator"] in (None, "-", "=") and match["micro"])
        local = (match["local"] or "").removesuffix(".dist")
        version = final_version(match, pad=name in CORE_PACKAGES) + local
        if not (name and is_exact and _is_release(name, version)):
            continue
        if match["rc"]:
            found.channels.add("test")
            found.has_candidate_number = True
        if name == "torch" and (built := _BUILD_STRING.match(text, match.end())):
            found.variants.append(built[3] or f"cu{built[1]}{built[2]}")
        marker, variant = marker_after(text, match), variant_named_by(local_version(version))
        yield _source_of(label), ParsedRequirement(name, f"=={version}", marker, variant=variant)


def _source_of(label: re.Match[str]) -> _Source:
    if label[0].startswith("pytorch version:"):
        return _Source.REPORT_HEADER
    if label["name"] == "version":
        return _Source.LOCKED
    return _Source.CONDA_LINE if "[conda]" in label.string else _Source.PIN


def _is_release(package: str, version: str) -> bool:
    local = local_version(version)
    is_final = re.fullmatch(r"[\d.]+(post\d+)?", public_version(version))
    is_ours = not local or (variant_named_by(local) and not other_maker(package, version))
    return bool(is_final and is_ours and not build_date(package, version))
