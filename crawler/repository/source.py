"""Read PyTorch's commits, their changes and their files, fetching no more than that takes.

History comes without trees. Trees come only for the commits whose changes are asked for, and
blobs only by id, each kind in one request.
"""

from __future__ import annotations

import datetime as dt
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from crawler.model.commits import Commit, FileChange, parse_cut, parse_message
from crawler.repository.partial_clone import PartialClone
from crawler.repository.remote import Remote, SourceError, choose_remote

__all__ = ["FirstParents", "Source", "SourceError", "open_source"]

_FIRST_DEPTH = 128  # About three days of main.
_LARGEST_STEP = 4000
_MAX_DEPTH = 50_000
_CLOCK_SKEW = dt.timedelta(days=7)  # How much older than its parent a commit may claim to be.
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_DIFF_ENTRY = re.compile(rb"(\w+ \w+)\n|:(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]*)\0")


class CommitObject(NamedTuple):
    """A commit as git stores it, which names its parent even at a shallow boundary."""

    tree: str
    parent: str | None
    committed: dt.datetime
    message: str


class FirstParents:
    """The first-parent history of a commit as far as it is fetched, newest first."""

    def __init__(self, clone: PartialClone, tip: str) -> None:
        self._clone, self._tip = clone, tip
        self._read()

    def _read(self) -> None:
        self.commits = self._clone.read("rev-list", "--first-parent", self._tip).decode().split()
        (content,) = self._clone.contents(self.commits[-1:]).values()
        self.oldest = _parse_commit(content)
        self.can_deepen = self.oldest.parent is not None and len(self.commits) < _MAX_DEPTH

    def deepen(self) -> None:
        length = len(self.commits)
        depth = 1 + min(max(_FIRST_DEPTH, 3 * length), _LARGEST_STEP)
        # Asking for the boundary, not the tip, keeps the server from sending the rest again.
        self._clone.fetch(self.commits[-1:], "history", "--filter=tree:0", f"--depth={depth}")
        self._read()
        self.can_deepen &= len(self.commits) > length  # The remote may be shallow itself.


def open_source(repo: str | None) -> Source:
    """Choose `repo`, else CRAWLER_PYTORCH_REPO, else PyTorch's own. This makes no request."""
    return Source(choose_remote(repo))


class Source:
    """A repository of PyTorch, read through our clone of it. Commits are named by full hashes."""

    def __init__(self, remote: Remote) -> None:
        self.remote = remote
        self.clone = PartialClone(remote)

    def main_commit(self, built: str) -> str:
        """Return the commit of main that a nightly's commit was cut from. Another is its own."""
        with self.clone.locked():
            title = self.commit_objects([built])[built].message.partition("\n")[0]
        cut = parse_cut(built, title)
        return cut.main if cut else built

    def branch_point(self, release_commit: str) -> Commit:
        """Find the last commit of main that a release has."""
        with self.clone.locked():
            tip = self.tip("main")
            self.commit_objects([release_commit, tip])
            release, main = lines = [FirstParents(self.clone, one) for one in (release_commit, tip)]
            while not (shared := set(main.commits).intersection(release.commits)):
                if not (open_lines := [line for line in lines if line.can_deepen]):
                    raise SourceError(
                        f"the history in {self.remote} does not show where"
                        f" {release_commit[:12]} left main.{self._advice}"
                    )
                max(open_lines, key=lambda line: line.oldest.committed).deepen()
            return self.describe([next(one for one in release.commits if one in shared)])[0]

    def commits_between(self, old: str, new: str) -> list[Commit]:
        """List the first-parent commits after `old` up to `new`, oldest first."""
        with self.clone.locked():
            earliest = self.commit_objects([old, new])[old].committed - _CLOCK_SKEW
            line = FirstParents(self.clone, new)
            while old not in line.commits:
                if line.oldest.parent is None or line.oldest.committed < earliest:
                    raise SourceError(f"{old[:12]} is not an ancestor of {new[:12]}")
                if not line.can_deepen:
                    raise SourceError(
                        f"the history of {new[:12]} in {self.remote} does not reach"
                        f" {old[:12]}.{self._advice}"
                    )
                line.deepen()
            return self.describe(line.commits[: line.commits.index(old)][::-1])

    def describe(self, hashes: Sequence[str]) -> list[Commit]:
        """Read commits, each with what it changes in its first parent."""
        with self.clone.locked():
            objects = self.commit_objects(hashes)
            parents = self.commit_objects(one.parent for one in objects.values() if one.parent)
            trees = {
                name: (parents[one.parent].tree if one.parent else _EMPTY_TREE, one.tree)
                for name, one in objects.items()
            }
            changes = self._diff_trees(list(trees.values()))
        return [_commit(name, objects[name], changes[trees[name]]) for name in hashes]

    def changes(self, old: str, new: str) -> list[FileChange]:
        """List the files that differ between two commits. A rename is a removal and an addition."""
        with self.clone.locked():
            objects = self.commit_objects([old, new])
            pair = objects[old].tree, objects[new].tree
            return self._diff_trees([pair])[pair]

    def fetch_blobs(self, ids: Iterable[str]) -> None:
        """Fetch, in one request, those that are not here yet."""
        with self.clone.locked():
            self._fetch_missing(ids, "files", "--filter=blob:none")

    def read_blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        with self.clone.locked():
            return self._contents(list(ids), "files", "--filter=blob:none")

    def commit_objects(self, hashes: Iterable[str]) -> dict[str, CommitObject]:
        """Read commits, fetching the missing ones without their history."""
        with self.clone.locked():
            contents = self._contents(list(hashes), "commits", "--filter=tree:0", "--depth=1")
        return {name: _parse_commit(content) for name, content in contents.items()}

    @cached_property
    def refs(self) -> dict[str, str]:
        """The remote's branches and tags."""
        with self.clone.locked():
            return self.clone.remote_refs()

    def tip(self, branch: str) -> str:
        """Return a branch's commit: the newest, if remote-tracking ones have its name too."""
        name = re.compile(rf"refs/(heads|remotes/[^/]+)/{branch}")
        if not (tips := self.commit_objects(c for r, c in self.refs.items() if name.fullmatch(r))):
            raise SourceError(f"{self.remote} has no branch {branch}.{self._advice}")
        return max(tips, key=lambda one: tips[one].committed)

    @property
    def _advice(self) -> str:
        path = self.remote.location
        if not self.remote.is_local or not os.path.isdir(path):
            return ""
        shallow = any(os.path.exists(os.path.join(path, git, "shallow")) for git in ("", ".git"))
        options = "--unshallow --tags" if shallow else "--tags"
        branches = "main nightly:refs/remotes/origin/nightly"
        return f" Try: git -C {shlex.quote(path)} fetch {options} origin {branches}"

    def _contents(self, ids: list[str], kind: str, *options: str) -> dict[str, bytes]:
        found = self.clone.contents(_checked(ids))
        if missing := [one for one in ids if one not in found]:
            self._fetch_missing(missing, kind, *options)
            found |= self.clone.contents(missing)
        return found

    def _fetch_missing(self, ids: Iterable[str], kind: str, *options: str) -> None:
        if not (missing := self.clone.missing(_checked(ids))):
            return
        is_one_commit = kind == "commits" and len(missing) == 1
        what = f"commit {missing[0][:12]}" if is_one_commit else kind
        try:
            self.clone.fetch(missing, what, *options)
            if self.clone.missing(missing):
                raise SourceError(f"{self.remote} did not send {what}")
        except SourceError as error:
            advice = self._advice
            if advice and kind != "commits":
                advice = " If that is a partial clone, give its remote's URL instead."
            raise SourceError(f"{str(error).rstrip('.')}.{advice}") from None

    def _diff_trees(self, pairs: list[tuple[str, str]]) -> dict[tuple[str, str], list[FileChange]]:
        self._fetch_missing((t for pair in pairs for t in pair), "trees", "--filter=blob:none")
        options = ("-r", "-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=none")
        changes: dict[tuple[str, str], list[FileChange]] = {pair: [] for pair in pairs}
        output = self.clone.read("diff-tree", *options, "--stdin", lines=map(" ".join, changes))
        current: list[FileChange] = []
        for entry in _DIFF_ENTRY.findall(output):
            trees, old_mode, new_mode, old, new, path = map(os.fsdecode, entry)
            if trees:
                current = changes[trees.partition(" ")[::2]]
            else:
                old_blob, new_blob = (one if one.strip("0") else None for one in (old, new))
                current.append(FileChange(path, old_blob, new_blob, old_mode, new_mode))
        return changes


def _checked(ids: Iterable[str]) -> list[str]:
    """Refuse all but full hashes, as these come from wheels and git would take them as refspecs."""
    listed = list(ids)
    for one in listed:
        if not re.fullmatch(r"[0-9a-f]{40}", one):
            raise SourceError(f"{one!r} is not a full hash, so it cannot be fetched")
    return listed


def _parse_commit(content: bytes) -> CommitObject:
    head, _, message = content.decode(errors="replace").partition("\n\n")
    tree = re.match(r"tree (\w+)(?:\nparent (\w+))?", head)
    seconds = re.search(r"^committer .* ([0-9]{1,11}) \S+$", head, re.M)
    if not tree or not seconds:
        raise SourceError("a hash that should name a commit names something else")
    return CommitObject(
        tree[1], tree[2], dt.datetime.fromtimestamp(int(seconds[1]), dt.UTC), message
    )


def _commit(name: str, stored: CommitObject, changes: list[FileChange]) -> Commit:
    message = parse_message(stored.message)
    return Commit(
        hash=name,
        parent=stored.parent,
        title=message.title,
        pull_request=message.pull_request,
        reverts=next(iter(message.reverts), None),
        committed=stored.committed,
        changes=tuple(changes),
    )
