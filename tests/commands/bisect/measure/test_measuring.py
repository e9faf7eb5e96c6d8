"""The judge of a number, on a simulated machine."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.commands.bisect.measure.estimates import Estimate
from crawler.commands.bisect.search import Progress, WrongEndsError
from crawler.model.errors import CannotTellError
from tests.support.noisy_numbers import ROWS, Machine, bisect_on, creep, step


@pytest.mark.parametrize("name", ROWS)
def test_the_simulation_comes_near_its_targets(name):
    row = ROWS[name]
    shares, runs, installs = row.simulate(59 if row.shape is step else 15)
    assert shares["wrong"] == 0
    assert shares["right"] >= row.right - (0.05 if row.noise else 0)  # It has few trials.
    assert runs <= row.runs * 1.1
    assert installs < 20


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.integers(1, 59),
    st.lists(st.sampled_from([-1e9, -3, -1e-9, 0, 1e-9, 1, 1.0001, 7e12]), min_size=2, unique=True),
    st.booleans(),
)
def test_any_exact_step_is_found_in_few_runs(at, levels, find_fix):
    before, after, *_ = levels
    machine = Machine(step(at, before, after), 0, at)
    answer, change, _ = bisect_on(machine, find_fix=find_fix)
    assert (answer, change.before, change.after, change.share) == (at, before, after, 1)
    assert (change.good, change.bad) == ((after, before) if find_fix else (before, after))
    assert change.ratio == (pytest.approx(after / before) if min(before, after) > 0 else None)
    assert machine.runs <= 25
    assert (machine.most_ready, machine.ready) == (3, 0)


@pytest.mark.parametrize("levels", [(1, 0.8), (-1, -1.3), (0, 5), (5, 0), (-2, 2), (1e-9, 1e9)])
@pytest.mark.parametrize("find_fix", [False, True])
def test_a_noisy_number_may_fall_or_cross_zero(levels, find_fix):
    answer, change, _ = bisect_on(Machine(step(23, *levels), 0.03, 1), find_fix=find_fix)
    assert answer == 23
    assert (change.before, change.after) == pytest.approx(levels, rel=0.15, abs=0.2 * (0 in levels))


def test_the_interval_holds_the_true_step_about_as_often_as_it_says():
    changes = [bisect_on(Machine(step(30), 0.03, seed)).change for seed in range(100)]
    assert sum(one.interval[0] < 1.1 < one.interval[1] for one in changes) >= 88
    assert sum(bool(one.rest) for one in changes) == 0


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize(
    ("first", "second", "at", "rest"), [(1.4, 1.2, 12, ("12", "59")), (1.2, 1.4, 45, ("00", "44"))]
)
def test_of_two_steps_the_larger_is_named_with_the_rest(noise, first, second, at, rest):
    machine = Machine(lambda n: step(12, 1, first)(n) * step(45, 1, second)(n), noise, 3)
    answer, change, _ = bisect_on(machine)
    assert (answer, change.rest) == (at, (rest,))
    assert change.share == pytest.approx(0.65, abs=0.1)


def test_two_equal_steps_are_not_taken_for_a_creep():
    for seed in range(20):
        outcome = bisect_on(Machine(lambda n: step(12)(n) * step(45)(n), 0.03, seed))
        assert outcome.answer in (12, 45)


@pytest.mark.parametrize(
    ("level", "noise", "report", "words"),
    [
        (lambda n: 0, 0, "same", "The ends do not differ"),
        (lambda n: 3, 0.03, "same", "The ends do not differ"),
        (creep(0), 0, "creep", "slow creep"),
        (lambda n: 2 ** (n / 59), 0.03, "creep", "slow creep"),
        (step(30, 1, 1.02), 0.5, "noise", "too much noise"),
    ],
)
def test_no_step_gets_its_own_report(level, noise, report, words):
    outcome = bisect_on(Machine(level, noise, 2))
    assert outcome.answer == report
    assert words in outcome.message


@pytest.mark.parametrize("noise", [0, 0.03])
@pytest.mark.parametrize("busy_from", range(2, 60, 3))
def test_a_machine_that_gets_busy_by_as_much_as_the_step_misleads_no_one(noise, busy_from):
    machine = Machine(lambda n: step(41)(n) * step(busy_from)(machine.runs), noise, busy_from)
    assert bisect_on(machine).answer == 41


def test_a_rounded_number_that_only_seems_exact_names_no_wrong_build():
    for seed in range(40):
        machine = Machine(None, 0, seed)
        machine.level = lambda n, m=machine: round(m.random.gauss(10 + (n >= 17), 0.35))
        assert bisect_on(machine).answer == 17


def test_builds_that_fail_are_skipped_and_a_rare_failure_is_not():
    steps = {}
    machine = Machine(None, 0.03, 5)
    machine.level = lambda n: None if n in (30, 31) or machine.runs % 17 == 0 else step(31)(n)
    assert bisect_on(machine, steps=steps).answer == 32
    assert [build for build, one in sorted(steps.items()) if one.verdict == "skip"] == ["30", "31"]


def test_an_end_that_fails_stops_the_search():
    with pytest.raises(WrongEndsError):
        bisect_on(Machine(lambda n: None if n == 59 else 1, 0, 0))
    machine = Machine(lambda n: None if n == 0 and machine.runs > 20 else step(2, 1, 3)(n), 0.01, 0)
    with pytest.raises(CannotTellError, match=r"00 could not be measured \(exit 1\)"):
        bisect_on(machine)


def test_a_search_that_is_stopped_again_and_again_never_pairs_old_runs_with_new():
    steps, evidence = {}, {}
    for attempt in range(30):
        speed = 10**attempt
        machine = Machine(step(37, speed, 1.2 * speed), 0.02, attempt, max_runs=23 + attempt)
        outcome = bisect_on(machine, steps=steps, evidence=evidence)
        evidence = json.loads(json.dumps(evidence))
        assert all(max(one.values()) < 5 * min(one.values()) for one in evidence["rounds"])
        if outcome.answer != "used up":
            break
    assert attempt > 1
    assert (outcome.answer, outcome.change.ratio) == (37, pytest.approx(1.2, abs=0.06))


def test_each_run_is_saved_before_the_next_and_the_forecast_is_near():
    machine, evidence, saved, lines = Machine(step(20), 0.03, 5), {}, [], []
    progress = Progress()
    progress.sampled = lambda _: saved.append(sum(map(len, evidence["rounds"])))
    progress.estimate = lambda text: lines.append((machine.runs, text))
    bisect_on(machine, evidence=evidence, progress=progress)
    assert saved == list(range(1, machine.runs - machine.installs + 1))
    [(done, forecast)] = [(runs, text.split()) for runs, text in lines if "likely to take" in text]
    assert 0.5 < int(forecast[forecast.index("more") - 1]) / (machine.runs - done) < 2
    assert any(text.startswith("Left: 19 to 20, 2 builds.") for _, text in lines)


@pytest.mark.parametrize(("rounds", "student"), [(6, 3.182), (10, 2.571), (40, 2.069)])
def test_margins_agree_with_the_table_of_students_t(rounds, student):
    assert Estimate(0, 1, rounds).margin(1.96) == pytest.approx(student, rel=0.03)
