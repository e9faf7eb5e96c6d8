"""What someone asks to have installed: which nightlies, and what besides."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from crawler.model.errors import InputError
from crawler.model.notices import NotRequirements
from crawler.model.packages import CORE_PACKAGES
from crawler.model.settings import Settings
from crawler.model.variants import AUTO
from crawler.operations.naming import Named, Request, interpret_literally, with_variant_chosen

if TYPE_CHECKING:
    from crawler.pin_files.other_requirements import Line


class Installing(NamedTuple):
    """As it was typed."""

    extras: Sequence[str] = ()
    installer: str | None = None
    as_of_day: bool = False


class Wishes(NamedTuple):
    companions: tuple[str, ...] = ()  # Nightlies to install beside those that were named.
    lines: Sequence[Line] = ()
    files: Sequence[str] = ()  # That the lines came from.
    as_of_day: bool = False


def request_to_install(
    settings: Settings, named: Named, installing: Installing
) -> tuple[Request, Wishes]:
    """One day, or the latest, for the variant that suits the GPU unless one is named."""
    pins = [word for word in installing.extras if re.search(r"==.*dev20[0-9]{6}", word)]
    named = named._replace(what=(*named.what, *pins))
    request = interpret_literally(settings, named).or_latest()
    wishes = wishes_of(settings, installing, request.texts)
    selection = request.selection._replace(variants=request.selection.variants or (AUTO,))
    if wishes.companions:
        packages = (*(selection.packages or ("torch",)), *wishes.companions)
        selection = selection.of(*dict.fromkeys(packages))
    chosen = with_variant_chosen(settings, selection, named)
    return request._replace(selection=chosen, is_by_hardware=AUTO in selection.variants), wishes


def wishes_of(settings: Settings, installing: Installing, texts: Mapping[str, str]) -> Wishes:
    """Of the texts, only requirements files are installed."""
    # Imported only now, since a cached run needs `Installing` and must start quickly.
    from crawler.operations.pasted import nightly_packages
    from crawler.pin_files.other_requirements import (
        Line,
        is_requirements,
        read_requirements,
        stray_line,
    )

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
    read = [read_requirements(name, text) for name, text in texts.items() if is_requirements(text)]
    for name, text in texts.items():
        if stray := stray_line(text):
            settings.notify(NotRequirements(name, stray))
    lines += (line for one in read for line in one.lines)
    files = [file for one in read for file in one.files]
    # A stable torchvision never loads beside a nightly torch, whatever version a file asks for.
    asked = (line.entry for line in lines if not line.is_constraint)
    companions += (e.limit.package for e in asked if e and e.limit.package in CORE_PACKAGES)
    return Wishes(tuple(dict.fromkeys(companions)), lines, files, installing.as_of_day)


def _words(extras: Sequence[str]) -> Iterator[str]:
    """A comma parts names, but not the bounds or extras of one requirement."""
    for text in (text.strip() or repr(text) for text in extras):
        is_list = re.fullmatch(r"[\w. ,-]+", text)
        yield from filter(None, map(str.strip, text.split(","))) if is_list else [text]


def _bare_nightly(line: Line, nightlies: Collection[str]) -> str | None:
    name, specifier = line.entry.limit if line.entry and not line.entry.url else ("", "")
    return name if name in nightlies and not specifier else None
