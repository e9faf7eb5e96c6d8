"""The choice of a stage, on simulated histories with release branches."""

import datetime as dt
import random
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from crawler.commands.bisect.builds import build_of, route_of
from crawler.commands.bisect.good_or_bad import ExitCodeJudge, FailureRule
from crawler.commands.bisect.samples import Sample
from crawler.commands.bisect.search import Search, UntestableError, WrongEndsError
from crawler.commands.bisect.stages import StageProgress, find_change_in_stages
from crawler.model.builds import Nightly, Release

DAYS = 20  # Of each series.
MINORS = (1, 2, 3)
RELEASES = [Release(f"2.{minor}.{micro}") for minor in MINORS for micro in range(3)]
SEEDS = range(400)


def nightly(number):
    return Nightly(dt.date(2026, 1, 1) + dt.timedelta(number))


def last_day(minor):
    return minor * DAYS - 1


def minor_of(release):
    return int(release.version.split(".")[1])


class History:
    """Main, and a branch for each series. Each flip brings the fault, or takes it away.

    A flip on main is a time in days. One on a branch is the first release that has it.
    """

    def __init__(self, rng, find_fix):
        self.cuts = {minor: last_day(minor) - rng.uniform(0, 3) for minor in MINORS}
        self.find_fix, self.main, self.picks = find_fix, [], []
        self.purged, self.broken, self.other_fault = set(), set(), set()
        self.times = {build_of(nightly(n)): n for n in range(len(MINORS) * DAYS)}
        self.times |= {build_of(one): self.cuts[minor_of(one)] for one in RELEASES}
        self.installs = []

    def is_bad(self, build):
        flips = sum(time <= self.times[build] for time in self.main)
        flips += sum(build[:4] == pick[:4] and build >= pick for pick in self.picks)
        return flips % 2 != self.find_fix

    @contextmanager
    def prepare(self, build):
        self.installs.append(build)
        if build in self.broken:
            raise UntestableError("it did not install")
        yield lambda: Sample(2 if build in self.other_fault else int(self.is_bad(build)))

    def bisect(self, older, newer, steps=None):
        nightlies = [
            SimpleNamespace(
                build=nightly(n),
                day=nightly(n).day,
                wheels=[SimpleNamespace(version=f"2.{n // DAYS + 1}.0.dev")],
            )
            for n in range(len(MINORS) * DAYS)
            if n not in self.purged or nightly(n) in (older, newer)
        ]
        last_days = {f"2.{minor}": nightly(last_day(minor)).day for minor in MINORS}
        ends = [end for end in (older, newer) if isinstance(end, Release)]
        own = [r for r in RELEASES if any(minor_of(r) == minor_of(e) and r <= e for e in ends)]
        if not ends:
            nightlies = [one for one in nightlies if older <= one.build <= newer]
        route, progress = route_of((older, newer), nightlies, own, last_days), StageProgress()
        search = Search(route.ends, self.find_fix, {} if steps is None else steps)
        judge = ExitCodeJudge(FailureRule(), self, progress)
        return find_change_in_stages(route, search, lambda _: judge, progress)


def sides(answer):
    before, *_, after = answer.search.bracket()
    return before, after


def draw(seed):
    rng = random.Random(seed)
    return rng, History(rng, find_fix=rng.random() < 0.5)


def test_a_change_on_main_is_found_between_its_two_nightlies():
    for seed in SEEDS:
        rng, history = draw(seed)
        older = rng.choice([*RELEASES[:3], nightly(5)])
        newer = rng.choice([*RELEASES[3:], nightly(50)])
        low, high = (history.times[build_of(end)] for end in (older, newer))
        # Half of them are so near a cut that the series' last nightly has them, or nearly not.
        time = rng.choice([rng.uniform(low, high)] * 2 + [low + 0.01, high - 0.01])
        history.main = [time]
        answer = history.bisect(older, newer)
        assert sides(answer) == (build_of(nightly(int(time))), build_of(nightly(int(time) + 1)))
        assert (answer.stage.branch, answer.search.find_fix) == (None, history.find_fix)
        assert len(history.installs) <= 12


@pytest.mark.parametrize("pick", ["2.3.0", "2.3.1", "2.3.2", "2.1.0", "2.1.1", "2.1.2"])
def test_a_cherry_pick_is_found_on_its_branch(pick):
    for seed in range(20):
        _, history = draw(seed)
        history.picks = [pick]
        if is_older := pick < "2.2":  # Main has been as the newer end is all along.
            history.main = [-1]
        answer = history.bisect(Release("2.1.2"), Release("2.3.2"))
        before, after = sides(answer)
        assert (after, answer.stage.branch) == (pick, f"release/{pick[:3]}")
        assert answer.search.find_fix == (history.find_fix != is_older)
        if pick.endswith(".0"):  # The nightly must be the release's ancestor.
            assert history.times[before] <= history.times[pick]
        else:
            assert before == f"{pick[:4]}{int(pick[4]) - 1}"


def test_whatever_the_history_the_two_builds_differ_as_reported():
    branches = set()
    for seed in range(3000):
        rng, history = draw(seed)
        history.main = [rng.uniform(-5, 60) for _ in range(rng.randrange(4))]
        history.main += [last_day(rng.choice(MINORS)) - rng.uniform(0, 5)] * rng.randrange(2)
        history.picks = list(map(build_of, rng.sample(RELEASES, rng.randrange(3))))
        history.purged = {*range(rng.choice([0, 0, 25, 60])), *rng.sample(range(60), 10)}
        pool = [*RELEASES * 4, *map(nightly, range(60))]
        older, newer = sorted(
            rng.sample(pool, 2),
            key=lambda b: (
                (minor_of(b), 1, str(b))
                if isinstance(b, Release)
                else (history.times[str(b)] // DAYS + 1, 0, str(b))
            ),
        )
        if older == newer:
            continue
        ends = build_of(older), build_of(newer)
        others = sorted(set(history.times) - set(ends))
        history.broken = set(rng.sample(others, rng.choice([0, 5, 30])))
        history.other_fault = set(rng.sample(others, rng.choice([0, 5])))
        if list(map(history.is_bad, ends)) != [history.find_fix, not history.find_fix]:
            with pytest.raises(WrongEndsError):
                history.bisect(older, newer)
            assert sorted(history.installs) == sorted(ends)
            continue
        answer = history.bisect(older, newer, steps := {})
        untestable = history.broken | history.other_fault
        assert not answer.unconfirmed, seed
        assert history.is_bad(answer.bad), seed
        assert not history.is_bad(answer.good), seed
        assert not {answer.good, answer.bad} & untestable, seed
        assert set(answer.search.bracket()[1:-1]) <= untestable, seed
        branches.add(answer.stage.branch)
        history.installs.clear()
        assert sides(history.bisect(older, newer, steps)) == sides(answer), seed
        assert set(history.installs) - untestable == set(sides(answer)), seed
    assert branches == {None, *(f"release/2.{minor}" for minor in MINORS)}


def test_a_saved_stage_that_no_longer_holds_is_chosen_again():
    history, ends, steps = History(random.Random(0), False), (RELEASES[0], RELEASES[4]), {}
    history.picks = ["2.2.1"]
    assert sides(history.bisect(*ends, steps)) == ("2.2.0", "2.2.1")
    history.picks, history.main = [], [29.5]
    assert history.bisect(*ends, steps).bad == build_of(nightly(30))
