"""Searching between two builds for the commit, or the pinned library, that made the difference.

This module does no input or output. It asks a `Judge` about mixes: one build's binaries, with a
commit's Python files or with the other build's version of a library. A mix may fail only because
its parts do not fit each other, so a commit is named only if nothing else explains the verdicts.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

from crawler.commands.bisect.commit.overlay import is_built, kind_of
from crawler.commands.bisect.search import Build, EndsAlikeError, Judge, Search, Step
from crawler.model.commits import Commit

Cause = Literal["python", "native", "pins", "unknown"]
Side = Literal["before", "after"]  # Of the change: good and bad, or the reverse for a fix.


class Mixer(Protocol):
    """Names the mixes that a judge's testbed can prepare."""

    def mix(self, binaries: Build, python: str | None, swap: Mapping[str, Build] = ...) -> Build:
        """Name a build's binaries with a commit's Python, and with other builds' packages."""

    def differing_pins(self, good: Build, bad: Build) -> list[str]:
        """List the packages that the two builds pin to different versions."""


@dataclass(frozen=True)
class CommitRange:
    """Two builds that differ, and the commits between them."""

    old: Build
    new: Build
    find_fix: bool
    start: str  # The commit that `old` was built from.
    commits: Sequence[Commit]  # After `start`, oldest first.

    @cached_property
    def python(self) -> list[Commit]:
        """The commits that change what can be laid over a build. No other needs a run."""
        return [c for c in self.commits if "python" in map(kind_of, c.changes)]

    @cached_property
    def pinning(self) -> list[Commit]:
        return [c for c in self.commits if "pin" in map(kind_of, c.changes)]

    @cached_property
    def built_paths(self) -> set[str]:
        """The changed files that go into the binaries. A pinned library may be linked into them."""
        changes = (change for commit in self.commits for change in commit.changes)
        return {one.path for one in changes if is_built(one) or kind_of(one) == "pin"}

    @cached_property
    def built(self) -> list[Commit]:
        return [c for c in self.commits if any(one.path in self.built_paths for one in c.changes)]

    def in_order(self, *groups: Collection[Commit]) -> list[Commit]:
        hashes = {commit.hash for group in groups for commit in group}
        return [commit for commit in self.commits if commit.hash in hashes]


@dataclass(frozen=True)
class CommitResult:
    """What made the difference. It has a commit only if that is certain."""

    cause: Cause
    notes: Sequence[str]  # What was confirmed, or why there is no single commit. A sentence each.
    commit: Commit | None = None
    candidates: Sequence[Commit] = field(default_factory=list)
    pin: str | None = None


class _Mix(NamedTuple):
    binaries: Build
    python: int  # How many of the commits that change Python files it has.


class _UnrepeatableError(Exception):
    """A verdict did not repeat. The text says which."""


def find_commit(
    between: CommitRange, mixer: Mixer, judge: Judge, steps: dict[Build, Step]
) -> CommitResult:
    """Find what made two builds differ. `steps` has their verdicts, and gains those of the mixes.

    A plain search of 40 commits asks for 12 verdicts, if the judge confirms each side once.
    """
    search = _CommitSearch(between, mixer, judge, steps)
    try:
        return search.find()
    except (_UnrepeatableError, EndsAlikeError) as error:
        search.forget_mixes()
        return search.undecided(str(error))


class _CommitSearch:
    def __init__(
        self, between: CommitRange, mixer: Mixer, judge: Judge, steps: dict[Build, Step]
    ) -> None:
        self._between, self._mixer, self._judge, self._steps = between, mixer, judge, steps
        self._old, self._new = between.old, between.new
        self._python, self._built = between.python, between.built
        self._last = len(self._python)
        self._before, self._after = ("bad", "good") if between.find_fix else ("good", "bad")
        self._named: set[Build] = set()

    def find(self) -> CommitResult:
        """Cross the Python of each build with the binaries of the other, and go on from there."""
        if not self._python:
            return self._find_in_binaries("No commit between them changes a Python file.")
        old, new = self._old, self._new
        new_python, new_binaries = self._name(_Mix(old, self._last)), self._name(_Mix(new, 0))
        match self._test(new_python), self._test(new_binaries):
            case "after", "before":
                # A pass shows that a mix fits, and a failure does not. So take the binaries on
                # which the other build's Python passed.
                return self._find_in_python(old if self._between.find_fix else new, agree=True)
            case "before", "before":
                return self._find_in_python(new, needs_both=True)
            case "after", None:
                return self._find_in_python(old)
            case None, "before" | None:
                return self._find_in_python(new)
            case "before" | None, "after":
                self._confirm(old, new_binaries)
                return self._find_in_binaries(
                    f"With the Python of {old}, the binaries of {new} are still {self._after}."
                )
            case "before", None:
                return self._find_pin() or self.undecided(
                    f"The Python of {new} does not make the difference alone, and that of {old}"
                    f" cannot be tested on the newer binaries ({self._steps[new_binaries].reason})."
                )
            case _:
                return self.undecided(
                    f"The Python of {new} is {self._after} on the older binaries, and its binaries"
                    f" are {self._after} with the older Python. There may be two causes, or the"
                    " parts may not fit each other."
                )

    def undecided(self, note: str) -> CommitResult:
        candidates = self._between.in_order(self._python, self._built)
        return CommitResult("unknown", [note], candidates=candidates)

    def forget_mixes(self) -> None:
        for build in self._named:
            self._steps.pop(build, None)

    def _find_in_binaries(self, evidence: str) -> CommitResult:
        if found := self._find_pin():
            return replace(found, notes=[evidence, *found.notes])
        notes, candidates = [evidence], self._built
        if pins := self._mixer.differing_pins(self._old, self._new):
            if self._test(self._swapped(pins)) is None:
                notes.append(f"The newer {', '.join(pins)} could not be tested on {self._old}.")
                return CommitResult("unknown", notes, candidates=candidates)
            notes.append(f"With the newer {', '.join(pins)}, {self._old} is still {self._before}.")
        if not candidates:
            notes.append("No commit touches what is built: suspect the build, or a dependency.")
            others = [commit for commit in self._between.commits if commit not in self._python]
            return CommitResult("unknown", notes, candidates=others)
        return CommitResult("native", notes, candidates=candidates)

    def _find_pin(self) -> CommitResult | None:
        """Give the old build the new one's pinned libraries: all of them, and then each alone."""
        pins = self._mixer.differing_pins(self._old, self._new)
        if not pins or self._test(self._swapped(pins)) == "before":
            return None
        for group in (*([pin] for pin in pins), pins):
            if self._test(swapped := self._swapped(group)) == "after":
                self._confirm(self._old, swapped)
                note = (
                    f"{self._old} becomes {self._after} when it gets the {', '.join(group)} of"
                    f" {self._new}, and nothing else. That was run again, with the same verdicts."
                )
                pin = group[0] if len(group) == 1 else None
                return CommitResult("pins", [note], None, self._between.pinning, pin)
        return None

    def _find_in_python(
        self, binaries: Build, *, agree: bool = False, needs_both: bool = False
    ) -> CommitResult:
        """Bisect the Python commits. `agree` says that they make the difference on both builds."""
        low, high = _Mix(binaries, 0), _Mix(binaries, self._last)
        # The builds themselves stand in for an end that does not run on these binaries.
        low = low if self._side(low) else _Mix(self._old, 0)
        end = high if self._side(high) else _Mix(self._new, self._last)
        low, high = self._narrow(low, end, binaries, retry=not needs_both)
        while revert := self._revert_of(high.python):
            restart = self._mix_that_runs(revert, high.binaries, retry=not needs_both)
            if self._side(restart) != "before":
                if not self._python[revert - 1].reverts and self._side(restart):
                    break  # It only moved the change, as when a new file is renamed.
                return self.undecided(
                    f"The Python of {self._short(high)} is {self._after}, but that commit is"
                    f" reverted by {self._short(restart)}, which is not {self._before}."
                )
            low, high = self._narrow(restart, end, binaries, retry=not needs_both)
        low, high = self._on_same_binaries(low, high)
        if low.binaries != high.binaries or low.python + 1 != high.python:
            return self._not_single(low, high, agree=agree)
        self._confirm(self._name(low), self._name(high))
        if not agree:  # The other binaries cannot vouch for it, so run both sides once more.
            self._confirm(self._name(low), self._name(high))
        if needs_both:
            return self._needing_both(high)
        if agree:
            return self._check_on_other_binaries(low, high, was_moved=high.binaries != binaries)
        return self._certain(high)

    def _narrow(self, low: _Mix, high: _Mix, binaries: Build, *, retry: bool) -> tuple[_Mix, _Mix]:
        """Narrow the range. With `retry`, a commit that cannot run gets the other binaries."""
        inner = [_Mix(binaries, python) for python in range(low.python + 1, high.python)]
        while True:
            if retry:
                inner = [self._on_other(mix) if self._must_move(mix) else mix for mix in inner]
            mixes = {self._name(mix): mix for mix in (low, *inner, high)}
            search = self._search(*mixes)
            if (build := self._judge.next_build(search)) is None:
                first, *_, last = search.bracket()
                return mixes[first], mixes[last]
            self._judge.test(search, build)

    def _must_move(self, mix: _Mix) -> bool:
        return self._cannot_run(mix) and not self._cannot_run(self._on_other(mix))

    def _cannot_run(self, mix: _Mix) -> bool:
        step = self._steps.get(self._name(mix))
        if not step or step.verdict != "skip" or step.undecided:
            return False
        # A skip whose runs all passed is one that a judge has yet to decide.
        return not step.samples or any(sample.code != 0 for sample in step.samples)

    def _mix_that_runs(self, python: int, binaries: Build, *, retry: bool) -> _Mix:
        mix = _Mix(binaries, python)
        if self._test(self._name(mix)) is None and retry:
            self._test(self._name(mix := self._on_other(mix)))
        return mix

    def _revert_of(self, python: int) -> int | None:
        """Return the place of the first later commit that undoes the one at this place."""
        commit = self._python[python - 1]
        changes = (one for one in commit.changes if kind_of(one) == "python")
        undone = {(one.path, one.new_blob, one.old_blob) for one in changes}
        for place, later in enumerate(self._python[python:], python + 1):
            is_named = later.reverts and commit.hash.startswith(later.reverts)
            if is_named or undone <= {(c.path, c.old_blob, c.new_blob) for c in later.changes}:
                return place
        return None

    def _on_same_binaries(self, low: _Mix, high: _Mix) -> tuple[_Mix, _Mix]:
        if low.binaries != high.binaries and low.python + 1 == high.python:
            if self._test(self._name(self._on_other(low))) == "before":
                return self._on_other(low), high
            if self._test(self._name(self._on_other(high))) == "after":
                return low, self._on_other(high)
        return low, high

    def _not_single(self, low: _Mix, high: _Mix, *, agree: bool) -> CommitResult:
        # Only a verdict on the same binaries clears the commits before it.
        cleared = (n for n in range(low.python + 1) if self._side(high._replace(python=n)))
        python = self._python[max(cleared, default=0) : high.python]
        note = (
            f"No commit could be compared with its parent: between {self._name(low)}, which is"
            f" {self._before}, and {self._name(high)}, which is {self._after}, the Python does not"
            " fit the binaries or fails in another way. There may be two faults."
            " --fails-with REGEX says which one to look for."
        )
        if agree:
            return CommitResult("python", [note], candidates=python)
        return CommitResult("unknown", [note], None, self._between.in_order(python, self._built))

    def _needing_both(self, high: _Mix) -> CommitResult:
        """Name the Python half of the cause only if it came last, and so completed it."""
        commit, commits = self._python[high.python - 1], self._between.commits
        note = (
            f"It takes both the binaries of {self._new} and the Python from"
            f" {self._short(high)} on: neither makes the difference alone."
        )
        came_last = self._built and commits.index(self._built[-1]) <= commits.index(commit)
        # For a fix, what looks like the Python half may only be the first that fits the binaries.
        if came_last and not self._between.find_fix:
            return self._certain(high, note)
        candidates = self._between.in_order([commit], self._built)
        return CommitResult("unknown", [note], candidates=candidates)

    def _check_on_other_binaries(self, low: _Mix, high: _Mix, *, was_moved: bool) -> CommitResult:
        other = self._on_other(high).binaries
        parent, own = (self._test(self._name(self._on_other(mix))) for mix in (low, high))
        # A failure may be a misfit if only the binaries on which no crossed mix passed show it.
        is_unsupported = was_moved and not (parent if self._between.find_fix else own)
        if parent == "after" or own == "before" or is_unsupported:
            return self.undecided(
                f"{self._short(high)} makes the difference on the binaries of {high.binaries},"
                f" but not on those of {other}, which proves nothing."
            )
        notes = [f"The binaries of {other} agree."] if parent and own else []
        return self._certain(high, *notes)

    def _certain(self, high: _Mix, *more: str) -> CommitResult:
        commit = self._python[high.python - 1]
        notes = [
            f"On the binaries of {high.binaries}, the Python of this commit is {self._after} and"
            f" that of its parent is {self._before}. Both were run again, with the same verdicts.",
            *more,
        ]
        if commit in self._built:
            notes.append("The commit also changes what is built, and that part was not tested.")
        return CommitResult("python", notes, commit)

    def _confirm(self, before: Build, after: Build) -> None:
        if unconfirmed := self._judge.confirm(self._search(before, after)):
            build, first, again = unconfirmed
            raise _UnrepeatableError(
                f"A verdict did not repeat: {build} was {first}, and then {again}."
            )

    def _test(self, build: Build) -> Side | None:
        """Have a mix judged against the two builds, unless it has been."""
        search = self._search(self._old, build, self._new)
        if build not in self._steps:
            self._judge.test(search, build)
        while self._steps[build].undecided and (chosen := self._judge.next_build(search)):
            self._judge.test(search, chosen)
        return self._side_of(build)

    def _side(self, mix: _Mix) -> Side | None:
        return self._side_of(self._name(mix))

    def _side_of(self, build: Build) -> Side | None:
        if not (step := self._steps.get(build)) or step.verdict == "skip":
            return None
        return "before" if step.verdict == self._before else "after"

    def _search(self, *builds: Build) -> Search:
        return Search(builds, self._between.find_fix, self._steps)

    def _on_other(self, mix: _Mix) -> _Mix:
        return mix._replace(binaries=self._new if mix.binaries == self._old else self._old)

    def _hash(self, mix: _Mix) -> str:
        return self._python[mix.python - 1].hash if mix.python else self._between.start

    def _short(self, mix: _Mix) -> str:
        return self._hash(mix)[:8]

    def _name(self, mix: _Mix) -> Build:
        if mix in ((self._old, 0), (self._new, self._last)):
            return mix.binaries
        return self._note(self._mixer.mix(mix.binaries, self._hash(mix)))

    def _swapped(self, pins: Sequence[str]) -> Build:
        return self._note(self._mixer.mix(self._old, None, dict.fromkeys(pins, self._new)))

    def _note(self, build: Build) -> Build:
        """Remember a mix's name. If an earlier invocation could not prepare it, try again."""
        if build not in self._named:
            self._named.add(build)
            step = self._steps.get(build)
            if step and not step.samples and self._judge.should_retry(step):
                del self._steps[build]
        return build
