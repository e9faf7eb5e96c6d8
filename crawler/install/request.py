"""What someone asks to have installed: which nightlies, and what besides."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from crawler.model import log
from crawler.model.errors import InputError
from crawler.model.names import normalize_name
from crawler.model.packages import CORE_PACKAGES
from crawler.model.settings import Settings
from crawler.model.text import redact
from crawler.model.variants import AUTO
from crawler.request.arguments import (
    RawArguments,
    Request,
    interpret_literally,
    with_variant_chosen,
)

if TYPE_CHECKING:
    from crawler.manifests.other_requirements import Line


class InstallOptions(NamedTuple):
    """As it was typed."""

    extras: Sequence[str] = ()
    installer: str | None = None
    as_of_day: bool = False


class ExtraRequirements(NamedTuple):
    companions: tuple[str, ...] = ()  # Nightlies to install beside those that were named.
    lines: Sequence[Line] = ()
    files: Sequence[str] = ()  # That the lines came from.
    as_of_day: bool = False
    extras: Mapping[str, frozenset[str]] = {}  # As in `torch[opt-einsum]`.
    reported: Sequence[Line] = ()  # The other packages of a bug report, which may not be public.


def request_to_install(
    settings: Settings, named: RawArguments, installing: InstallOptions
) -> tuple[Request, ExtraRequirements]:
    """One day, or the latest, for the variant that suits the GPU unless one is named."""
    pins = [word for word in installing.extras if re.search(r"==.*dev20[0-9]{6}", word)]
    words = [re.sub(r"\[[\w, .-]*]", "", word, count=1) for word in (*named.what, *pins)]
    request = interpret_literally(settings, named._replace(what=words)).or_latest()
    extra_requirements = extra_requirements_of(settings, installing, request.texts, named.what)
    selection = request.selection._replace(variants=request.selection.variants or (AUTO,))
    if extra_requirements.companions:
        packages = (*(selection.packages or ("torch",)), *extra_requirements.companions)
        selection = selection.of(*dict.fromkeys(packages))
    chosen = with_variant_chosen(settings, selection, named)
    return request._replace(
        selection=chosen, is_by_hardware=AUTO in selection.variants
    ), extra_requirements


def extra_requirements_of(
    settings: Settings,
    installing: InstallOptions,
    texts: Mapping[str, str],
    words: Sequence[str] = (),
) -> ExtraRequirements:
    """Of the texts, only requirements files and reports have packages to install."""
    # Imported only now, since a cached run needs `InstallOptions` and must start quickly.
    from crawler.manifests.other_requirements import (
        Line,
        is_requirements,
        read_requirements,
        stray_line,
    )
    from crawler.request.pasted import nightly_packages

    lines = [Line(word, "--with") for word in _words(installing.extras)]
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
                f"{redact(stray)[:80]!r} is not a requirement, so of {name} only the"
                " nightlies are installed."
            )
    lines += (line for one in read for line in one.lines)
    files = [file for one in read for file in one.files]
    # A stable torchvision never loads beside a nightly torch, whatever version a file asks for.
    asked = (line.entry for line in lines if not line.is_constraint)
    companions += (e.limit.package for e in asked if e and e.limit.package in CORE_PACKAGES)
    prose = {name: text for name, text in texts.items() if not is_requirements(text)}
    wanted = (line.text for line in lines if not line.is_constraint)
    extras = _extras_in((*words, *wanted, *prose.values()), nightlies)
    reported = [
        Line(requirement, "standard input" if name == "-" else name)
        for name, text in prose.items()
        for requirement in _packages_of_report(text)
    ]
    companions = list(dict.fromkeys(companions))
    return ExtraRequirements(
        tuple(companions), lines, files, installing.as_of_day, extras, reported
    )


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


def _words(extras: Sequence[str]) -> Iterator[str]:
    """A comma parts names, but not the bounds or extras of one requirement."""
    for text in (text.strip() or repr(text) for text in extras):
        is_list = re.fullmatch(r"[\w. ,-]+", text)
        yield from filter(None, map(str.strip, text.split(","))) if is_list else [text]


def _bare_nightly(line: Line, nightlies: Collection[str]) -> str | None:
    name, specifier = line.entry.limit if line.entry and not line.entry.url else ("", "")
    return name if name in nightlies and not specifier else None
