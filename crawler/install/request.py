"""Read a request to install: which nightly or release, and which other requirements."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from crawler.manifests.requirements_file import (
    RequirementLine,
    is_requirements,
    read_requirements,
    stray_line,
)
from crawler.model import log
from crawler.model.errors import InputError
from crawler.model.names import normalize_name
from crawler.model.packages import COMPANIONS, CORE_PACKAGES
from crawler.model.requirements import Requirement
from crawler.model.selectors import parse_release
from crawler.model.settings import Settings
from crawler.model.text import redact
from crawler.model.variants import AUTO
from crawler.request import resolve_dates, resolve_variant
from crawler.request.arguments import RawArguments, Request, parse_request
from crawler.request.pasted import nightly_packages


class ExtraRequirements(NamedTuple):
    """What `--with` and `-r` add to the set."""

    companions: tuple[
        str, ...
    ] = ()  # The index's packages to install beside those that were named.
    lines: Sequence[RequirementLine] = ()
    files: Sequence[str] = ()  # That the lines came from.
    as_of_day: bool = False
    extras: Mapping[str, frozenset[str]] = {}  # As in `torch[opt-einsum]`.
    reported: Sequence[
        RequirementLine
    ] = ()  # The other packages of a bug report, which may not be public.


def interpret_install(settings: Settings, raw: RawArguments) -> tuple[Request, ExtraRequirements]:
    """Return which build to install, and what to install with it.

    The defaults are the latest day and the variant that suits the GPU.
    """
    pins = [text for text in raw.with_requirements if re.search(r"==.*dev20[0-9]{6}", text)]
    without_extras = [re.sub(r"\[[\w, .-]*]", "", text, count=1) for text in (*raw.what, *pins)]
    parsed = parse_request(settings, raw._replace(what=without_extras))
    if not _names_a_build(parsed) and (pins := _torch_releases(raw.with_requirements)):
        parsed = parse_request(settings, raw._replace(what=[*without_extras, *pins]))
    request = resolve_dates(settings, parsed).or_latest()
    requirements = read_extra_requirements(settings, raw, request.texts)
    selection = request.selection._replace(variants=request.selection.variants or (AUTO,))
    # Beside a nightly, these limits are set aside.
    limits = [] if selection.channel == "nightly" else _companion_limits(settings, requirements)
    if companions := (*requirements.companions, *(limit.name for limit in limits)):
        selection = selection.of(*dict.fromkeys((*(selection.packages or ("torch",)), *companions)))
    selection = selection._replace(constraints=(*selection.constraints, *limits))
    chosen = resolve_variant(settings, selection, raw)
    return request._replace(
        selection=chosen, is_auto_variant=AUTO in selection.variants
    ), requirements


def _names_a_build(parsed: Request) -> bool:
    raw, selection = parsed.raw, parsed.selection
    days = (raw.date, raw.start, raw.end, raw.last, raw.latest, selection.first)
    return any((*days, selection.release, selection.constraints))


def _torch_releases(arguments: Sequence[str]) -> list[str]:
    """Return the exact pins of a release of torch, less their extras."""
    bare = (re.sub(r"\[[\w, .-]*]", "", text, count=1) for text in arguments)
    return [text for text in bare if "==" in text and parse_release(text)]


def _companion_limits(settings: Settings, requirements: ExtraRequirements) -> list[Requirement]:
    """Return the versions that `--with` asks of companions that have to come from the index."""
    known = nightly_packages(settings) - {"torch"}
    asked = (line.requirement for line in requirements.lines if line.source == "--with")
    return [
        one.bare
        for one in asked
        if one and one.specifier and (one.name in COMPANIONS or (one.name in known and one.variant))
    ]


def read_extra_requirements(
    settings: Settings,
    raw: RawArguments,
    texts: Mapping[str, str],
) -> ExtraRequirements:
    """Read `--with`, and those of the texts that are requirements files or bug reports."""
    lines = [RequirementLine(text, "--with") for text in _split_commas(raw.with_requirements)]
    for line in lines:
        if (
            line.text.startswith("-")
            or not is_requirements(line.text)
            or not line.text.isprintable()
        ):
            raise InputError(f"{line.text!r} is not a requirement, such as numpy or numpy<2")
    nightlies = nightly_packages(settings)
    companions = [name for line in lines if (name := _bare_nightly(line, nightlies))]
    read = [
        read_requirements(name, text, settings=settings)
        for name, text in texts.items()
        if is_requirements(text)
    ]
    for name, text in texts.items():
        if stray := stray_line(text):
            log.warning(
                f"{redact(stray)[:80]!r} is not a requirement, so of {name} only"
                " PyTorch's own packages are installed."
            )
    lines += (line for one in read for line in one.lines)
    files = [file for one in read for file in one.files]
    # A stable torchvision never loads beside a nightly torch, whatever version a file asks for.
    asked = (line.requirement for line in lines if not line.is_constraint)
    companions += (e.name for e in asked if e and e.name in CORE_PACKAGES)
    prose = {name: text for name, text in texts.items() if not is_requirements(text)}
    wanted = (line.text for line in lines if not line.is_constraint)
    extras = _extras_in((*raw.what, *wanted, *prose.values()), nightlies)
    reported = [
        RequirementLine(requirement, "standard input" if name == "-" else name)
        for name, text in prose.items()
        for requirement in _packages_of_report(text)
    ]
    companions = list(dict.fromkeys(companions))
    return ExtraRequirements(tuple(companions), lines, files, raw.as_of_day, extras, reported)


def _extras_in(texts: Iterable[str], nightlies: Collection[str]) -> dict[str, frozenset[str]]:
    extras: dict[str, frozenset[str]] = {}
    for text in texts:
        for name, asked in re.findall(r"(?<![\w.-])([\w.-]{1,60}) ?\[([\w, .-]+)]", text):
            if (name := normalize_name(name)) in nightlies:
                extras[name] = extras.get(name, frozenset()).union(asked.replace(",", " ").split())
    return extras


def _packages_of_report(text: str) -> list[str]:
    """Return the packages that `torch.utils.collect_env` lists, less those only conda can have."""
    by_pip = re.findall(r"\[pip3?] +([\w.-]+) *(?:==| \()(\d[\w.!+-]*)", text)
    by_conda = re.findall(r"\[conda] +([\w.-]+) +(\d[\w.!+-]*) +(?:pypi_0|py[\dh])", text)
    versions = {normalize_name(name): version for name, version in (*by_conda, *by_pip)}
    return [f"{name}=={version}" for name, version in versions.items() if name != "pytorch"]


def _split_commas(arguments: Sequence[str]) -> Iterator[str]:
    """Split lists of names at commas, but not the bounds or extras of one requirement."""
    for text in (text.strip() or repr(text) for text in arguments):
        is_list = re.fullmatch(r"[\w. ,-]+", text)
        yield from filter(None, map(str.strip, text.split(","))) if is_list else [text]


def _bare_nightly(line: RequirementLine, nightlies: Collection[str]) -> str | None:
    name, specifier, _ = (
        line.requirement.bare if line.requirement and not line.requirement.url else Requirement("")
    )
    return name if name in nightlies and not specifier else None
