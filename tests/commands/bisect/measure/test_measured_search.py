"""Whole bisections of a number, with real installs and real git."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.bisecting import TAGS, line, stamp
from tests.support.commit_history import CommitHistory
from tests.support.days import ago
from tests.support.wheels import nightly

# The file `levels` gives the number of each day or release. `report` is what it does with it.
BENCH = """
import json, os, random, signal, time, torch
name = torch.__version__.partition("+")[0].rpartition("dev")[2]
print(name, file=open("runs", "a"), flush=True)
runs = len(open("runs").readlines())
level = json.load(open("levels"))[name]
noise = random.Random(runs).lognormvariate(0, 0.02)
{report}
"""
COMMAND = "--format json -- python bench.py"


def write_bench(levels, report="print(level)"):
    named = {stamp(one) if isinstance(one, int) else one: level for one, level in levels.items()}
    Path("levels").write_text(json.dumps(named))
    Path("bench.py").write_text(BENCH.format(report=report))


def count_runs():
    return len(Path("runs").read_text().split())


@pytest.fixture
def bisect(cli, publish):
    publish([5, 4, 3, 2, 1])

    def run(options="--measure output", *, good=5, bad=1, code=0):
        return cli(f"{line(good, bad, options)} {COMMAND}", code=code)

    return run


def test_a_noisy_step_is_found_across_a_kill_after_which_the_machine_is_slower(bisect):
    report = """
if runs == 20:
    os.kill(os.getppid(), signal.SIGKILL)
print(level * noise * (3 if runs > 20 else 1))
"""
    write_bench({5: 10, 4: 10, 3: 10, 2: 15, 1: 15}, report)
    words = shlex.split(f"{line(5, 1, '--measure output')} {COMMAND}")
    killed = subprocess.run([sys.executable, "-m", "crawler", *words], capture_output=True)
    assert (killed.returncode, count_runs()) == (-9, 20)
    assert b"likely to take about" in killed.stderr

    result = bisect()
    assert (result.json["first_bad"], result.json["certain"]) == (str(ago(2)), True)
    assert result.json["measure"]["ratio"] == pytest.approx(1.5, rel=0.05)
    assert count_runs() - result.json["measure"]["runs"] <= 1
    assert f"Left: {ago(3)} to {ago(2)}" in result.err


@pytest.mark.parametrize(
    ("measure", "report"),
    [("time", "time.sleep(0.15 * level)"), ("memory", "held = b'x' * level * 10**8")],
)
def test_time_and_memory_are_measured(bisect, measure, report):
    write_bench({3: 0, 2: 1, 1: 1}, report)
    found = bisect(f"--measure {measure}", good=3).json
    assert found["first_bad"] == str(ago(2))
    assert found["measure"]["ratio"] > 1.2


def test_a_fix_is_found_past_a_failing_day_and_the_cap(bisect):
    write_bench({5: -2, 4: -2, 3: None, 2: -2, 1: 0}, "print(level + 0)")
    options = "--measure output --find-fix"
    assert "range that is left" in bisect(f"{options} --max-runs 9", good=1, bad=5, code=3).err
    found = bisect(options, good=1, bad=5).json
    assert (found["last_bad"], found["first_good"]) == (str(ago(2)), str(ago(1)))
    assert [found["measure"][name] for name in ("before", "after", "ratio")] == [-2, 0, None]


def test_with_two_steps_the_command_for_the_rest_finds_the_other(bisect, cli):
    write_bench({5: 10, 4: 20, 3: 20, 2: 20, 1: 25})
    found = bisect().json
    assert (found["first_bad"], found["measure"]["ratio"]) == (str(ago(4)), pytest.approx(2))
    [rest] = found["measure_details"]["rest"]
    other = cli("bisect --work-dir work --format json", *shlex.split(rest)[2:]).json
    assert (other["first_bad"], other["measure_details"]["rest"]) == (str(ago(1)), [])


@pytest.mark.parametrize(
    ("report", "code", "words"),
    [
        ("print(7)", 1, "The ends do not differ"),
        ("print('nan' if level else 1)", 3, "nan"),
        ("print('done')", 3, "no number"),
    ],
)
def test_ends_that_give_no_step_name_no_day(bisect, report, code, words):
    write_bench({5: 0, 1: 1}, report)
    assert words in bisect(code=code).err


def test_runs_that_no_longer_hold_are_dropped(bisect):
    write_bench({3: 1, 2: 1, 1: 1})
    bisect(good=3, code=1)
    write_bench({3: 1, 2: 1, 1: 2})  # The command does not name the file that changes.
    before = count_runs()
    found = bisect(good=3).json
    assert (found["first_bad"], found["measure"]["runs"]) == (str(ago(1)), count_runs() - before)
    write_bench({3: 1, 2: 2, 1: 2})
    assert bisect(good=3).json["first_bad"] == str(ago(2))


def test_releases_as_ends_lead_to_the_day(cli, index):
    bases = {back: "2.8.0" if back > 8 else "2.9.0" for back in range(1, 12)}
    index.add(*(nightly(ago(n), base=base, variant="cpu", tags=TAGS) for n, base in bases.items()))
    index.add(*(f"stable/cpu/torch-{one}+cpu-{TAGS}.whl" for one in ("2.8.0", "2.9.0")))
    levels = {back: 10 if back > 6 else 14 for back in bases}
    write_bench(levels | {"2.8.0": 10, "2.9.0": 14}, "print(level * noise)")
    found = cli(f"bisect --good 2.8.0 --bad 2.9.0 --variant cpu --measure output {COMMAND}").json
    assert (found["first_bad"], found["certain"]) == (str(ago(6)), True)
    assert found["measure"]["runs"] == count_runs()


@pytest.mark.parametrize("find_fix", [False, True])
def test_it_goes_on_to_the_commit(cli, index, tmp_path, find_fix):
    history = CommitHistory(tmp_path / "pytorch", {"torch/ops.py": "COST = 10\n"})
    history.publish_nightly(index, ago(2))
    history.land("Add a module", {"torch/first.py": "X = 1\n"})
    guilty = history.land("Change the cost", {"torch/ops.py": "COST = 14\n"})
    history.land("Add another", {"torch/second.py": "X = 1\n"})
    history.publish_nightly(index, ago(1))
    write_bench({2: 0, 1: 0}, "import torch.ops; print(torch.ops.COST * noise)")

    search = line(1, 2, "--find-fix") if find_fix else line(2, 1)
    found = cli(f"{search} --measure output --to-commit --repo {history.path} {COMMAND}").json
    assert (found["commit"]["hash"], found["commit"]["certain"]) == (guilty, True)
    assert f"the number changes by {'-' if find_fix else '+'}" in found["commit_notes"][-1]
    assert found["measure"]["runs"] == count_runs()
