"""A local clone of PyTorch, read with git. Nothing is fetched or changed."""

from __future__ import annotations

import datetime as dt
import os
import shlex
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence

from crawler.model import log
from crawler.model.commits import Cut, Message, Tag, is_hash, parse_cut, parse_message, parse_tag
from crawler.model.errors import CannotTellError, InputError

# These say how to reach a server, or where git's own files are. Others could redirect git.
_KEPT_VARIABLES = (
    *("GIT_SSL_", "GIT_SSH", "GIT_PROXY_", "GIT_HTTP_PROXY_", "GIT_EXEC_PATH"),
    *("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"),
)


def git_environment(config: Mapping[str, str]) -> dict[str, str]:
    """Build an environment in which git has these settings, never prompts, and speaks English."""
    environ = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_KEPT_VARIABLES)
    }
    # Not as arguments, which are logged: a URL may hold a password.
    for number, (key, value) in enumerate(config.items()):
        environ |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return environ | {
        "GIT_CONFIG_COUNT": str(len(config)),
        "GIT_NO_LAZY_FETCH": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ASKPASS": "",
        "SSH_ASKPASS_REQUIRE": "never",
        "GCM_INTERACTIVE": "never",
        "LC_ALL": "C",
    }


class Clone:
    """A git repository of PyTorch. Raises InputError if git cannot read it."""

    def __init__(self, path: str) -> None:
        self.path = os.path.expanduser(path)
        self.name = self.path
        self.is_current = False  # Whether it is known to have all that the server has.
        self.since: dt.date | None = None  # If only recent history is here, its first whole day.
        self.is_shallow = self._git("rev-parse", "--is-shallow-repository") == ["true"]

    @property
    def fetch_command(self) -> str:
        deepen = " --unshallow" if self.is_shallow else ""
        branches = "main nightly:refs/remotes/origin/nightly"
        return f"git -C {shlex.quote(self.path)} fetch{deepen} origin {branches}"

    @property
    def fetch_tags_command(self) -> str:
        deepen = " --unshallow" if self.is_shallow else ""
        return f"git -C {shlex.quote(self.path)} fetch{deepen} --tags origin"

    def search(self, is_found: Callable[[], bool]) -> None:
        """Get ever older history until something is found. A user's clone has what it has."""

    def cover(self, commit: str) -> None:
        """Get the history around a commit and after it. A user's clone has what it has."""

    def branches(self, name: str) -> list[str]:
        """List the local and the remote-tracking branches of a name."""
        patterns = (f"refs/heads/{name}", f"refs/remotes/*/{name}")
        return self._git("for-each-ref", "--format=%(refname)", *patterns)

    def day_of(self, commit: str) -> dt.date:
        seconds, _ = self._git("rev-list", "--timestamp", "-1", commit, "--")[0].split()
        return dt.datetime.fromtimestamp(int(seconds), dt.UTC).date()

    def cuts(self) -> list[Cut]:
        """Read the nightly branch, oldest first: the local or remote one that is furthest ahead."""
        branches = map(self._cuts_of, self.branches("nightly"))
        cuts = max(filter(None, branches), key=lambda cuts: (cuts[-1].day, len(cuts)), default=None)
        if not cuts:
            advice = "" if self.is_current else f" Try: {self.fetch_command}"
            raise CannotTellError(f"{self.name} has no nightly branch.{advice}")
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

    def tags(self, containing: str | None = None) -> list[Tag]:
        """List the tags of releases and candidates, lowest version first."""
        only = [f"--contains={containing}"] if containing else []
        names = self._git("for-each-ref", "--format=%(refname:strip=2)", *only, "refs/tags/v*")
        return sorted(filter(None, map(parse_tag, names)))

    def is_ancestor(self, commit: str, of: str) -> bool:
        return not self._git("rev-list", "--max-count=1", commit, f"^{of}", "--")

    def history(self, revisions: Iterable[str]) -> list[str]:
        """List a range of commits, each after its parents."""
        return self._git("rev-list", "--topo-order", "--reverse", "--stdin", lines=revisions)

    def message_of(self, commit: str) -> Message:
        return self.messages([f"{commit}^!"])[commit]

    def messages(self, revisions: Iterable[str], words: Iterable[str] = ()) -> dict[str, Message]:
        """Read the messages of a range of commits: given words, those that have any of them."""
        options = ("--format=%B%x00", "--encoding=UTF-8", "-F", "-i")
        greps = (f"--grep={word}" for word in words)
        text = "\n".join(self._git("rev-list", *options, *greps, "--stdin", lines=revisions))
        entries = (entry.strip().partition("\n") for entry in text.split("\0")[:-1])
        return {head.removeprefix("commit "): parse_message(body) for head, _, body in entries}

    def matching_patches(self, commit: str, revisions: Iterable[str]) -> dict[str, bool]:
        """Map the commits of a range that repeat a patch to True, and those that undo it to False.

        Raises InputError if the clone lacks the files, as a partial one may.
        """
        if not (alike := self._with_same_paths(commit, revisions)):
            return {}
        patches = self._diffs([commit, *alike], "--binary")
        parent = self.commit_of(f"{commit}^")
        inverse = self._diffs([f"{parent} {commit}"], "--binary")[parent]
        same = patches[commit]
        return {one: patches[one] == same for one in alike if patches[one] in (same, inverse)}

    def _with_same_paths(self, commit: str, revisions: Iterable[str]) -> list[str]:
        """List the commits of a range that change just the same files. This reads no file."""
        names = self._git("diff-tree", "-r", "-z", "--name-only", "--no-commit-id", commit)
        if not (path := "\n".join(names).partition("\0")[0]):
            return []
        options = ("--full-history", "--no-merges", "--stdin", "--", f":(top,literal){path}")
        touching = self._git("rev-list", *options, lines=revisions)
        paths = self._diffs([commit, *touching], "--name-only")
        return [one for one in touching if paths.get(one) == paths[commit]]

    def _diffs(self, commits: Sequence[str], form: str) -> dict[str, list[str]]:
        """Read commits' diffs, without line numbers and blob ids.

        Unlike `git patch-id`, this keeps white space, which has a meaning in Python.
        """
        heads = {line.partition(" ")[0] for line in commits}
        diffs: dict[str, list[str]] = {}
        current: list[str] = []
        for line in self._git("diff-tree", "-r", "--no-renames", form, "--stdin", lines=commits):
            if line in heads:
                current = diffs[line] = []
            elif not line.startswith(("index ", "@@")):
                current.append(line)
        return diffs

    def _cuts_of(self, branch: str) -> list[Cut]:
        log = self._git("log", "--first-parent", "--reverse", "--format=%H %s", branch, "--")
        return list(filter(None, (parse_cut(*line.partition(" ")[::2]) for line in log)))

    def _git(self, *arguments: str, lines: Iterable[str] = ()) -> list[str]:
        command = ["git", "-C", self.path, *arguments]
        log.debug(f"$ {shlex.join(command)}")
        try:
            done = subprocess.run(
                command,
                input="".join(f"{line}\n" for line in lines),
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env=git_environment({"log.showSignature": "false"}),
            )
        except OSError as error:
            raise InputError(f"cannot run git: {error.strerror}") from None
        if done.returncode:
            reason = done.stderr.strip().partition("\n")[0].removeprefix("fatal: ")
            raise InputError(f"git cannot read {self.path}: {reason}")
        return done.stdout.removesuffix("\n").split("\n") if done.stdout else []
