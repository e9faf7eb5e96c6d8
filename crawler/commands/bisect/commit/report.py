"""The part of a bisection's report that is about the commit."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from crawler.commands.bisect.commit.culprit import CommitRange, CommitResult
from crawler.model.commits import Commit
from crawler.model.text import align, count
from crawler.repository.remote import DEFAULT_REPOSITORY

OFFER = "To go on to the commit, with no compiler, run this again with --to-commit."
_CAUSES = {
    "python": "Python code",
    "native": "native code, which cannot be tested without building it",
    "pins": "the versions of other packages",
    "unknown": "not known",
}


@dataclass(frozen=True)
class CommitReport:
    """What made two builds differ. `between` is None if their commits could not be read."""

    result: CommitResult
    between: CommitRange | None

    def as_json(self) -> dict[str, object]:
        """Return the fields that it adds to the report of the builds, or replaces there."""
        result = self.result
        commit = {
            "cause": result.cause,
            **_fields_of(result.commit),
            "certain": result.commit is not None,
            "candidates": [_fields_of(one) for one in result.candidates],
            "pin": result.pin,
        }
        links = {"compare_url": self._compare_url(), "git_bisect": self._git_bisect()}
        return {"commit": commit, "commit_notes": result.notes, **(links if self.between else {})}

    def as_lines(self) -> list[str]:
        result, commit = self.result, self.result.commit
        rows = [("Cause", f"the version of {result.pin}" if result.pin else _CAUSES[result.cause])]
        if commit:
            rows += [("Commit", commit.hash), ("Title", commit.title)]
            if commit.pull_request:
                rows.append(("Pull request", f"{DEFAULT_REPOSITORY}/pull/{commit.pull_request}"))
            rows.append(("Link", f"{DEFAULT_REPOSITORY}/commit/{commit.hash}"))
            return [*align(rows), "", *result.notes]
        lines = [*align(rows), "", *result.notes]
        if self.between and result.candidates:
            total = count(len(self.between.commits), "commit")
            lines += ["", f"Still possible, {len(result.candidates)} of {total}:"]
            lines += align([(one.hash[:12], one.title) for one in result.candidates])
        if links := list(filter(None, (self._compare_url(), self._git_bisect()))):
            lines += ["", *links]
        return lines

    def _compare_url(self) -> str | None:
        if not self.between or not self.between.commits:
            return None
        return (
            f"{DEFAULT_REPOSITORY}/compare/{self.between.start}...{self.between.commits[-1].hash}"
        )

    def _git_bisect(self) -> str | None:
        if not (between := self.between) or not between.commits:
            return None
        terms = ["--term-old=broken", "--term-new=fixed"] if between.find_fix else []
        words = ["git", "bisect", "start", *terms, between.commits[-1].hash, between.start]
        if self.result.cause == "native":
            words += ["--", *_pathspecs(between)]
        return shlex.join(words)


def _fields_of(commit: Commit | None) -> dict[str, object]:
    return {name: commit and getattr(commit, name) for name in ("hash", "pull_request", "title")}


def _pathspecs(between: CommitRange) -> list[str]:
    """List the widest paths that select the commits that touch what is built, and no others."""
    others = (commit for commit in between.commits if commit not in between.built)
    shared = {path for one in others for change in one.changes for path in _prefixes(change.path)}
    paths = {
        next((prefix for prefix in _prefixes(path) if prefix not in shared), path)
        for path in between.built_paths
    }
    return [
        f":(literal){path}" if re.search(r"^:|[*?[\\]", path) else path for path in sorted(paths)
    ]


def _prefixes(path: str) -> Sequence[str]:
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts) + 1)]
