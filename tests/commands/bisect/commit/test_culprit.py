"""The search for the commit, on simulated histories whose cause is known."""

import datetime as dt
import random
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest

from crawler.commands.bisect.commit.culprit import CommitRange, find_commit
from crawler.commands.bisect.commit.overlay import kind_of
from crawler.commands.bisect.good_or_bad import ExitCodeJudge, FailureRule
from crawler.commands.bisect.samples import Sample
from crawler.commands.bisect.search import Progress, Step
from crawler.model.commits import Commit, FileChange

FAULT = Sample(1, "RuntimeError", wording="fault")
OTHER_FAULT = Sample(1, "KeyError", wording="other")
# How Python that does not fit the binaries fails: unlike the fault, nearly alike, or the same.
SKEWS = [Sample(1, "ImportError", wording="skew"), FAULT._replace(wording="skew"), FAULT]
PINS = ["nccl", "triton"]
PATHS = {
    "python": "torch/{}.py",
    "native": "aten/{}.cpp",
    "pin": ".ci/docker/ci_commit_pins/triton-{}.txt",
    "other": "test/{}.py",
}


@dataclass
class World:
    """A history as a mixer and a testbed. Commits are numbered from 1, and 0 is the old build."""

    paths: dict  # The files that each commit changes.
    find_fix: bool = False
    python: list = field(default_factory=list)  # The Python has the change from, and until.
    native: bool = False  # The new binaries have it.
    needs_both: bool = False
    pin: str | None = None
    pins: list = field(default_factory=list)
    needs_new_from: int | None = None
    needs_old_before: int | None = None
    skew: Sample = SKEWS[0]
    other_fault: range = range(0)
    reverts: dict = field(default_factory=dict)
    hiccup: int | None = None  # This run gets the opposite result.
    runs: int = 0

    def mix(self, binaries, python, swap=()):
        return f"{binaries}+{int(python[:8]) if python else 0}+{','.join(swap)}"

    def differing_pins(self, good, bad):
        return self.pins

    @contextmanager
    def prepare(self, build):
        name = {"old": "old+0+", "new": f"new+{len(self.paths)}+"}.get(build, build)
        binaries, at, swap = name.split("+")
        yield lambda: self.run(binaries == "new", int(at), swap.split(","))

    def run(self, is_new, at, swap):
        self.runs += 1
        if at < (self.needs_old_before or 0) if is_new else at >= (self.needs_new_from or 99):
            return self.skew
        if at in self.other_fault:
            return OTHER_FAULT
        python = any(start <= at < end for start, end in self.python)
        binaries = (self.native and is_new) or (self.pin and (is_new or self.pin in swap))
        changed = python and binaries if self.needs_both else python or binaries
        fails = bool(changed) != self.find_fix
        return FAULT if fails != (self.runs == self.hiccup) else Sample(0)

    def commit(self, n):
        # Files are added, deleted and edited; a rename is one of each of the first two.
        blobs = [(None, f"b{n}"), (f"a{n}", None), (f"a{n}", f"b{n}")]
        changes = tuple(
            FileChange(path_of(path), *blobs[(n + k) % 3], "100644", "100644")
            for k, path in enumerate(self.paths[n])
        )
        reverts = hash_of(self.reverts[n]) if n in self.reverts else None
        when = dt.datetime(2026, 1, 1, tzinfo=dt.UTC)
        return Commit(hash_of(n), hash_of(n - 1), f"Change {n}", n, reverts, when, changes)

    def search(self, steps=None):
        good, bad = ("new", "old") if self.find_fix else ("old", "new")
        steps = {} if steps is None else steps
        steps |= {good: Step("good", samples=(Sample(0),)), bad: Step("bad", samples=(FAULT,))}
        commits = [self.commit(n) for n in sorted(self.paths)]
        between = CommitRange("old", "new", self.find_fix, hash_of(0), commits)
        judge = ExitCodeJudge(FailureRule(exactly=FAULT), self, Progress(), confirmations=1)
        return find_commit(between, self, judge, steps)


def hash_of(n):
    return f"{n:08d}" + "a" * 32


def path_of(short):
    kind, name = short.split("/")
    return PATHS[kind].format(name)


def numbers(commits):
    return [commit.pull_request for commit in commits]


def only_python(size):
    return {n: ["python/x"] for n in range(1, size + 1)}


def generated(seed):
    """Make a world, and return it with its kind of cause and the commits that are guilty."""
    chance = random.Random(seed)
    size = chance.randint(4, 40)
    shapes = [["python/x"], ["python/a", "python/b"], ["native/x"], ["other/x"]]
    paths = {n: list(chance.choice(shapes)) for n in range(1, size + 1)}
    world = World(paths, find_fix=chance.random() < 0.3, pins=PINS[: chance.randint(0, 2)])
    first, second, third = sorted(chance.sample(range(1, size + 1), 3))
    one, other = chance.sample([first, second, third], 2)
    kind = chance.choice(["python", "native", "pins", "both", "either", "reland", "two faults"])
    guilty = {one}
    if kind in ("python", "both", "either", "two faults"):
        paths[one].append("python/guilty")
        world.python = [(one, 99)]
    if kind == "native":
        paths[one].append("native/guilty")
        world.native = True
    elif kind == "pins":
        paths[one].append("pin/guilty")
        world.pins, world.pin = PINS, chance.choice(PINS)
    elif kind in ("both", "either"):
        paths[other].append("native/guilty")
        world.native, world.needs_both, guilty = True, kind == "both", {one, other}
    elif kind == "reland":
        for n in (first, second, third):
            paths[n].append("python/guilty")
        world.python, world.reverts = [(first, second), (third, 99)], {second: first}
        guilty = {third}
    elif kind == "two faults":
        start, end = sorted(chance.sample(range(1, size + 1), 2))
        paths[start].append("python/breaks")
        paths[end].append("python/mends")
        world.other_fault = range(start, end)
    if chance.random() < 0.4:
        at = chance.randint(1, size)
        paths[at] += ["python/skew", "native/skew"]
        world.needs_new_from, world.needs_old_before = chance.choice(
            [(at, None), (None, at), (at, at)]
        )
        world.skew = chance.choice(SKEWS)
    return world, kind, guilty


def test_no_certain_commit_is_wrong_and_every_plain_cause_is_found():
    for seed in range(2000):
        world, kind, guilty = generated(seed)
        result = world.search()
        has_skew = world.needs_new_from or world.needs_old_before
        if result.commit:
            assert result.commit.pull_request in guilty, seed
            assert (result.cause, result.candidates) == ("python", []), seed
        elif not (has_skew and world.skew == FAULT):
            assert guilty & set(numbers(result.candidates)), seed
        assert result.pin in (None, world.pin), seed
        if kind in ("python", "reland") and not has_skew:
            assert result.commit, seed
        if kind == "python":
            assert world.runs <= 12 or has_skew, seed
        if kind in ("native", "pins") and not has_skew:
            assert (result.cause, result.commit, result.pin) == (kind, None, world.pin), seed
            assert all(
                {kind_of(change) for change in commit.changes} & {"native", "pin"}
                for commit in result.candidates
            ), seed


@pytest.mark.parametrize("find_fix", [False, True])
@pytest.mark.parametrize("needs_new_from", [None, 1, 20, 40])
def test_any_of_40_commits_is_found_in_12_runs(find_fix, needs_new_from):
    for guilty in range(1, 41):
        world = World(only_python(40), find_fix, [(guilty, 99)], needs_new_from=needs_new_from)
        assert world.search().commit.pull_request == guilty
        assert world.runs <= 12


def test_a_commit_that_cannot_run_on_one_builds_binaries_gets_the_others():
    for guilty in set(range(1, 41)) - {20}:
        world = World(only_python(40), python=[(guilty, 99)])
        world.needs_new_from = world.needs_old_before = 20
        assert world.search().commit.pull_request == guilty


def test_one_run_that_does_not_repeat_never_gives_a_wrong_commit():
    for guilty in range(1, 21):
        for hiccup in range(1, 13):
            result = World(only_python(20), python=[(guilty, 99)], hiccup=hiccup).search()
            assert not result.commit or result.commit.pull_request == guilty


def test_a_verdict_that_does_not_repeat_drops_those_of_the_mixes():
    steps = {}
    result = World(only_python(1), python=[(1, 99)], hiccup=3).search(steps)
    assert (result.commit, numbers(result.candidates), set(steps)) == (None, [1], {"old", "new"})
    assert "did not repeat" in result.notes[0]


def test_a_finished_search_is_only_confirmed_again():
    steps, world = {}, World(only_python(40), python=[(7, 99)])
    world.search(steps)
    world.runs = 0
    assert (world.search(steps).commit.pull_request, world.runs) == (7, 2)


def test_commits_that_change_no_python_need_no_run():
    world = World({1: ["native/x"], 2: ["other/x"], 3: ["native/y"]}, native=True)
    result = world.search()
    assert (result.cause, numbers(result.candidates), world.runs) == ("native", [1, 3], 0)


@pytest.mark.parametrize(("python", "native", "named"), [(2, 1, True), (1, 2, False)])
def test_a_cause_with_two_halves_names_the_python_only_if_it_came_last(python, native, named):
    paths = {python: ["python/x"], native: ["native/x"]}
    result = World(paths, python=[(python, 99)], native=True, needs_both=True).search()
    assert (bool(result.commit), numbers(result.candidates)) == (named, [] if named else [1, 2])
    assert "It takes both" in " ".join(result.notes)


def test_a_commit_that_also_touches_native_code_gets_a_warning():
    result = World({1: ["python/x", "native/x"]}, python=[(1, 99)]).search()
    assert result.commit
    assert "also changes what is built" in result.notes[-1]
