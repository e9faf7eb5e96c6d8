"""Parse what PyTorch's commit messages, tags and version.py say about commits."""

from __future__ import annotations

import datetime as dt
import re
from typing import NamedTuple

_HASH = r"([0-9a-f]{7,64})\b"
_NUMBER = r"([0-9]{1,9})\b"
_PULL_URL = r"https?://\S+/pytorch/pytorch/pull/"
_REVERT = re.compile(r'(?:\[[^]]*\] *)*(revert|back out|reapply):? "(.*)"', re.I)
# A message that refers to another commit has one of these words, or that commit's number.
REFERRING_WORDS = ("revert", "back out", "reapply", "cherry")


class Cut(NamedTuple):
    """One commit of the nightly branch."""

    day: dt.date
    nightly: str
    main: str


class Tag(NamedTuple):
    """The tag of a release, `v2.9.1`, or of a release candidate, `v2.10.0-rc3`."""

    numbers: tuple[int, ...]
    is_release: bool  # Here so that candidates sort before their release.
    candidate: int
    name: str

    @property
    def version(self) -> str:
        """The version as PEP 440 writes it: `2.9.1` or `2.10.0rc3`."""
        return self.name.removeprefix("v").replace("-", "")


class Message(NamedTuple):
    """What a commit's message says about where its change came from."""

    title: str
    pull_request: int | None  # The one that merged it.
    about: frozenset[int]  # The pull requests whose changes it makes, or undoes.
    is_revert: bool  # It undoes them. A revert of a revert does not.
    reverts: tuple[str, ...]  # Hashes, which may be abbreviated.
    picked_from: tuple[str, ...]


class FileChange(NamedTuple):
    """A path that differs between two trees. Where it is absent, its mode is `000000`."""

    path: str
    old_blob: str | None
    new_blob: str | None
    old_mode: str  # `100644` or `100755`; `120000` for a link, and `160000` for a submodule.
    new_mode: str


class Commit(NamedTuple):
    """A commit, and what it changes in its first parent."""

    hash: str
    parent: str | None
    title: str
    pull_request: int | None  # The one that merged it. A revert by the merge bot has none.
    reverts: str | None  # A hash, which may be abbreviated.
    committed: dt.datetime
    changes: tuple[FileChange, ...]


def parse_tag(name: str) -> Tag | None:
    if not (match := re.fullmatch(r"v([0-9]+)\.([0-9]+)\.([0-9]+)(?:-?rc([0-9]+))?", name)):
        return None
    return Tag(tuple(map(int, match.groups()[:3])), not match[4], int(match[4] or 0), name)


def parse_message(text: str) -> Message:
    """Parse a commit's message. It is not about a pull request that it only mentions."""
    title, _, body = text.strip().partition("\n")
    title = title.strip()

    def lines(pattern: str) -> list[str]:
        return re.findall(rf"^{pattern}", body, re.M)

    # Only the last such line is the merge bot's. Others are quoted from a description.
    resolved = [int(n) for n in lines(f"Pull Request resolved: {_PULL_URL}{_NUMBER}")[-1:]]
    own = [*resolved, *_numbers_ending(title)]
    reverted, is_revert = title, False
    while match := _REVERT.match(reverted):
        reverted, is_revert = match[2], is_revert != (match[1].lower() != "reapply")
    if reverted != title:
        about = [*_numbers_ending(reverted), *map(int, lines(f"Reverted {_PULL_URL}{_NUMBER}"))]
    else:
        # GitHub lists the titles of the commits that it squashes.
        squashed = (t for t in lines(r"\* (.*)") if not _REVERT.match(t))
        picked = re.findall(
            rf"^(?:\[[^]\n]*\] *)*cherry[- ]?pick(?:ed)?(?: of| from)?:? "
            rf"(?:#|{_PULL_URL}){_NUMBER}",
            text,
            re.I | re.M,
        )
        is_merge_bots = bool(resolved) and _numbers_ending(title)[-1:] == resolved
        others = [*own, *(n for one in squashed for n in _numbers_ending(one)), *map(int, picked)]
        about = resolved if is_merge_bots else others
    return Message(
        title=title,
        pull_request=own[-1] if own else None,
        about=frozenset(about),
        is_revert=is_revert,
        reverts=tuple(lines(f"This reverts commit {_HASH}")),
        picked_from=tuple(lines(rf" *\(?cherry[- ]picked from commit {_HASH}")),
    )


def _numbers_ending(title: str) -> list[int]:
    """List the numbers that end a title such as `Fix it (#1) (#2)`."""
    match = re.search(r"(?: ?\(#[0-9]{1,9}\)){1,9}$", title.rstrip())
    return [int(number) for number in re.findall("[0-9]+", match[0])] if match else []


def is_hash(text: object) -> bool:
    return isinstance(text, str) and re.fullmatch(r"[0-9a-f]{7,64}", text) is not None


def parse_cut(commit: str, title: str) -> Cut | None:
    match = re.match(r"([0-9]{4}-[0-9]{2}-[0-9]{2}) nightly release \(([0-9a-f]{7,64})\)", title)
    try:
        return Cut(dt.date.fromisoformat(match[1]), commit, match[2]) if match else None
    except ValueError:
        return None


def version_field(source: str, name: str) -> str | None:
    """Read a string constant of torch/version.py, without running it."""
    match = re.search(rf"""^{name}\b[^=\n]{{0,40}}= ?['"]([\w.+!-]{{1,100}})['"]""", source, re.M)
    return match[1] if match else None


def git_version(source: str) -> str | None:
    """Return the commit in torch/version.py, or None if it has none or says `Unknown`."""
    commit = version_field(source, "git_version")
    return commit if is_hash(commit) else None
