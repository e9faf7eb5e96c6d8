"""A local clone of PyTorch, read with git. Nothing is fetched or changed."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Iterable

from crawler.model import log
from crawler.model.commits import Cut, is_hash, parse_cut
from crawler.model.errors import CannotTellError, InputError


class Clone:
    """A git repository of PyTorch. Raises InputError if git cannot read it."""

    def __init__(self, path: str) -> None:
        self.path = os.path.expanduser(path)
        self.is_shallow = self._git("rev-parse", "--is-shallow-repository") == ["true"]

    @property
    def fetch_command(self) -> str:
        deepen = " --unshallow" if self.is_shallow else ""
        branches = "main nightly:refs/remotes/origin/nightly"
        return f"git -C {shlex.quote(self.path)} fetch{deepen} origin {branches}"

    def cuts(self) -> list[Cut]:
        """Read the nightly branch, oldest first: the local or remote one that is furthest ahead."""
        patterns = ("refs/heads/nightly", "refs/remotes/*/nightly")
        branches = map(self._cuts_of, self._git("for-each-ref", "--format=%(refname)", *patterns))
        cuts = max(filter(None, branches), key=lambda cuts: (cuts[-1].day, len(cuts)), default=None)
        if not cuts:
            raise CannotTellError(f"{self.path} has no nightly branch. Try: {self.fetch_command}")
        return cuts

    def commit_of(self, revision: str) -> str:
        if revision.isprintable() and (found := self.full_hashes([revision]).get(revision)):
            return found
        if is_hash(revision.lower()):
            raise CannotTellError(
                f"Cannot tell: {self.path} has no commit {revision}. Try: {self.fetch_command}"
            )
        raise InputError(f"{revision!r} names no commit in {self.path}")

    def full_hashes(self, revisions: Iterable[str]) -> dict[str, str]:
        """Map each revision that the clone has to its hash."""
        # They go by standard input, so none can be taken for an option.
        asked = list(dict.fromkeys(revisions))
        lines = [f"{revision}^{{commit}}" for revision in asked]
        answers = self._git("cat-file", "--batch-check=%(objectname)", lines=lines)
        return {
            name: answer for name, answer in zip(asked, answers, strict=True) if is_hash(answer)
        }

    def descendants(self, commit: str, tips: Iterable[str]) -> set[str]:
        """List the commit and all that contain it, as far as the tips."""
        lines = [*tips, f"^{commit}"]
        return {commit, *self._git("rev-list", "--ancestry-path", "--stdin", lines=lines)}

    def _cuts_of(self, branch: str) -> list[Cut]:
        log = self._git("log", "--first-parent", "--reverse", "--format=%H %s", branch, "--")
        return list(filter(None, (parse_cut(*line.partition(" ")[::2]) for line in log)))

    def _git(self, *arguments: str, lines: Iterable[str] = ()) -> list[str]:
        environ = {name: value for name, value in os.environ.items() if name != "GIT_DIR"}
        command = ["git", "-C", self.path, *arguments]
        log.debug(f"$ {shlex.join(command)}")
        try:
            done = subprocess.run(
                command,
                input="".join(f"{line}\n" for line in lines),
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env={**environ, "GIT_NO_LAZY_FETCH": "1"},
            )
        except OSError as error:
            raise InputError(f"cannot run git: {error.strerror}") from None
        if done.returncode:
            reason = done.stderr.strip().partition("\n")[0].removeprefix("fatal: ")
            raise InputError(f"git cannot read {self.path}: {reason}")
        return done.stdout.split("\n")[:-1]
