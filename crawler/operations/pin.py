"""Mending users' files in place, so that their nightly pins install again."""

from __future__ import annotations

import datetime as dt
import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from crawler.files import replacing
from crawler.formats.user_text import UserText, read_user_text
from crawler.model.absence import Absence
from crawler.model.errors import CrawlerError, InputError
from crawler.model.packages import CORE_PACKAGES
from crawler.model.settings import Settings
from crawler.operations.bump import bump
from crawler.operations.mend import Mended, mend
from crawler.operations.pasted import name_other_builds, nightly_packages
from crawler.operations.pin_targets import Pinned
from crawler.pin_files.entries import PinFile, PinOptions
from crawler.pin_files.requirements import MAX_PIN_FILE_BYTES, RequirementsFile
from crawler.pin_files.uv_project import UvProject
from crawler.resolve.outcomes import Blocked

_USUAL_NAMES = ("*requirements*.txt", "*constraints*.txt", "pyproject.toml")
_TO_REVIVE = "Leave it as it is, and run it as: torch-nightlies revive -- COMMAND"


class Bump(NamedTuple):
    day: dt.date | None  # None for the latest.


class Edit(NamedTuple):
    path: Path
    before: UserText
    mended: Mended | None  # None if it pins no nightly.

    @property
    def after(self) -> str:
        return self.mended.text if self.mended else self.before.text

    @property
    def is_change(self) -> bool:
        return self.after != self.before.text


class Unmendable(NamedTuple):
    path: Path
    why: Blocked | Absence


def plan_edits(
    settings: Settings, paths: Sequence[Path], options: PinOptions, to: Bump | None
) -> list[Edit] | Unmendable:
    """Nothing is written, so that one file that cannot be mended can stop them all."""
    nightlies = nightly_packages(settings)
    files = _read_all(paths or _usual_files(), nightlies)
    # Moving the rest, or adding PyTorch's index, would break a set that another maker built.
    texts = (file.text for _, file in files.values())
    name_other_builds(settings, texts, nightlies, refused=CORE_PACKAGES if to else ())
    # An index is often named once, in the file that includes the others.
    shared = tuple(
        dict.fromkeys(name for _, file in files.values() for name in file.index_variants)
    )
    edits = []
    for path, (before, file) in files.items():
        with _naming(path):
            mended = _mend_one(settings, _pinned(file, options, nightlies, shared), to, type(file))
        if isinstance(mended, Blocked | Absence):
            return Unmendable(path, mended)
        edits.append(Edit(path, before, mended))
    return edits


def apply_edits(edits: Iterable[Edit]) -> None:
    """Every draft is written before any file is replaced."""
    with ExitStack() as drafts:
        for edit in (edit for edit in edits if edit.is_change):
            try:
                drafts.enter_context(replacing(edit.path)).write_bytes(
                    edit.before.encode(edit.after)
                )
            except OSError as error:
                raise InputError(f"cannot write {edit.path}: {error.strerror}") from None


def _mend_one(
    settings: Settings,
    pinned: Pinned,
    to: Bump | None,
    kind: Callable[[str, Collection[str]], PinFile],
) -> Mended | Blocked | Absence | None:
    if not any(entry.limit.day for entry in pinned.entries):
        if to and pinned.entries:
            raise InputError(
                "it has no nightly pin to move. Add one, such as from `resolve --format pins`"
            )
        return None
    if not pinned.variants:
        raise InputError("it does not say which variant it is for: give --variant, such as cu130")
    given = pinned.options.narrowing.variants
    own = {entry.variant for entry in pinned.entries if entry.limit.package == "torch"} - {None}
    switch = given[0] if given and own.isdisjoint(given) else None
    if own and switch and not to:
        raise InputError(
            f"it pins {' and '.join(sorted(map(str, own)))}, not {switch}."
            " To switch, add --date or --latest"
        )
    if to:
        text = bump(settings, pinned, to.day, switch if own or len(given) == 1 else None)
        if not isinstance(text, str):
            return text
        pinned = replace(pinned, file=kind(text, pinned.nightlies))
    return mend(settings, pinned)


def _pinned(
    file: PinFile, given: PinOptions, nightlies: Collection[str], shared: tuple[str, ...]
) -> Pinned:
    options = given.over(file.options)
    named = tuple(file.index_variants) or shared
    is_open = any(not entry.variant for entry in file.entries if entry.limit.day)
    if not options.narrowing.variants and len(named) > 1 and is_open:
        raise InputError(f"its indexes name two variants, {' and '.join(named)}: give --variant")
    return Pinned(file, options, nightlies, options.narrowing.variants or named[:1])


def _usual_files() -> list[Path]:
    paths = sorted({path for pattern in _USUAL_NAMES for path in Path().glob(pattern)})
    if not paths:
        raise InputError(
            "This folder has no requirements file, constraints file or pyproject.toml. Name one."
            " For a script or a Dockerfile, use: torch-nightlies revive -- COMMAND"
        )
    return paths


def _read_all(
    paths: Sequence[Path], nightlies: Collection[str]
) -> dict[Path, tuple[UserText, PinFile]]:
    """With the files that they include."""
    files: dict[Path, tuple[UserText, PinFile]] = {}
    pending, seen = deque(paths), set()
    while pending:
        if (real := os.path.realpath(path := pending.popleft())) in seen:
            continue
        seen.add(real)
        kind = _kind_of(path)
        saved = read_user_text(str(path), MAX_PIN_FILE_BYTES)
        try:
            if "\0" in saved.text:
                raise InputError("it is UTF-16 without a byte order mark, which pip cannot read")
            files[path] = saved, (file := kind(saved.text, nightlies))
        except InputError as error:
            raise InputError(f"Cannot mend {path}: {error}. {_TO_REVIVE}") from None
        pending += filter(Path.is_file, (path.parent / name for name in file.includes))
    return files


def _kind_of(path: Path) -> Callable[[str, Collection[str]], PinFile]:
    name = path.name.lower()
    if name == "pyproject.toml":
        return UvProject
    if name.endswith((".txt", ".in", ".pip")) or re.fullmatch(
        r"(requirements|constraints)[\w-]*(\.lock)?", name
    ):
        return RequirementsFile
    raise InputError(
        f"{path} is not a requirements file, a constraints file or a pyproject.toml. {_TO_REVIVE}"
    )


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except CrawlerError as error:
        raise type(error)(
            f"Cannot mend {path}: {str(error).rstrip('.')}. Nothing was written."
        ) from None


def needs_mending(edit: Edit) -> bool:
    left_out = edit.mended.left_out if edit.mended else ()
    return edit.is_change or any(no_set.obstacle == "gone" for no_set in left_out)
