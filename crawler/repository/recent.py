"""Fetch a remote's main, nightly branch and release tags back to a date, to read as a clone."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from crawler.environment.git import Clone
from crawler.model.commits import is_hash, parse_cut, parse_tag
from crawler.model.errors import CannotTellError, InputError
from crawler.repository.remote import SourceError
from crawler.repository.source import FirstParents, Source

# How far back a search looks, in turn. A year of PyTorch's main is some 15,000 commits.
_SEARCH_DAYS = (0, 90, 365, 730)
# History is needed from before a commit too: the nightly that lacks it, and an earlier landing.
_MARGIN = dt.timedelta(days=60)


class RecentClone(Clone):
    """Our clone of a server, up to date. Hold the lock of `source.clone` while you use it."""

    def __init__(self, source: Source) -> None:
        self._source = source
        tips = {f"refs/heads/{branch}": source.tip(branch) for branch in ("main", "nightly")}
        tags = {r: c for r, c in source.refs.items() if parse_tag(r.removeprefix("refs/tags/"))}
        self._tips = source.commit_objects([*tips.values(), *tags.values()])
        source.clone.set_refs(tips | tags)
        super().__init__(str(source.clone.path))
        self.name, self.is_current, self.is_shallow = str(source.remote), True, False
        self._main, nightly = (FirstParents(source.clone, tip) for tip in tips.values())
        while nightly.can_deepen and (
            len(nightly.commits) == 1 or parse_cut("", nightly.oldest.message)
        ):
            nightly.deepen()
        self._note_reach()

    def commit_of(self, revision: str) -> str:
        if is_hash(revision.lower()) and len(revision) == 40:
            self._source.commit_objects([revision.lower()])
        elif is_hash(revision.lower()):
            self.search(lambda: bool(self.full_hashes([revision])))
        else:
            self._reach(self._tips[self._main.commits[0]].committed - _MARGIN)
        if revision.isprintable() and (found := self.full_hashes([revision]).get(revision)):
            return found
        if is_hash(revision.lower()):
            since = f" since {self.since}" if self.since else ""
            raise CannotTellError(
                f"Cannot tell: {revision} is not the start of one commit of {self.name}{since}."
                " Give the whole hash."
            )
        raise InputError(f"{revision!r} names no commit in {self.name}")

    def search(self, is_found: Callable[[], bool]) -> None:
        for days in _SEARCH_DAYS:
            self._reach(self._tips[self._main.commits[0]].committed - dt.timedelta(days))
            if is_found():
                return

    def cover(self, commit: str) -> None:
        self._reach(self._source.commit_objects([commit])[commit].committed - _MARGIN)

    def _reach(self, moment: dt.datetime) -> None:
        """Fetch the history of each branch and tag until it is older than a moment."""
        newest_first = sorted(self._tips, key=lambda tip: self._tips[tip].committed, reverse=True)
        whole: set[str] = set()
        for tip in dict.fromkeys([self._main.commits[0], *newest_first]):
            if tip in whole or self._tips[tip].committed < moment:
                continue
            line = FirstParents(self._source.clone, tip)
            while line.oldest.parent and line.oldest.committed >= moment:
                if not line.can_deepen:
                    raise SourceError(
                        f"Cannot tell: the history of {self.name} back to {moment.date()} is"
                        " missing, or too long to fetch. Name a whole clone with --repo PATH."
                    )
                line.deepen()
            whole.update(line.commits)
        self._main = FirstParents(self._source.clone, self._main.commits[0])
        self._note_reach()

    def _git(self, *arguments: str, lines: Iterable[str] = ()) -> list[str]:
        # The user may have told git to use no bare repository that is not named.
        return super()._git("--git-dir=.", *arguments, lines=lines)

    def _note_reach(self) -> None:
        oldest = self._main.oldest
        self.since = oldest.committed.date() + dt.timedelta(1) if oldest.parent else None

    def _with_same_paths(self, commit: str, revisions: Iterable[str]) -> list[str]:
        """Look only at release branches: all of main's trees would be too much to fetch."""
        if not (off_main := self.history([*revisions, "^refs/heads/main"])):
            return []
        objects = self._source.commit_objects([commit, *off_main])
        later = [one for one in off_main if objects[one].committed >= objects[commit].committed]
        own, *others = self._source.describe([commit, *later])
        paths = [change.path for change in own.changes]
        alike = [one for one in others if paths and [c.path for c in one.changes] == paths]
        if alike:
            self._fetch_files([own.hash, *(one.hash for one in alike)])
        return [one.hash for one in alike]

    def _fetch_files(self, commits: Sequence[str]) -> None:
        sides = (
            side
            for commit in self._source.describe(commits)
            for change in commit.changes
            for side in ((change.old_blob, change.old_mode), (change.new_blob, change.new_mode))
        )
        with suppress(SourceError):  # The comparison then says that the files are missing.
            self._source.fetch_blobs(blob for blob, mode in sides if blob and mode != "160000")
