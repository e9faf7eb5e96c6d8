"""Whole bisections of a failure that shows in one run of three."""

import json
from pathlib import Path

from tests.support.bisecting import line, stamp
from tests.support.commit_history import CommitHistory
from tests.support.days import ago

# Each build has its own count of runs, so that the order of the builds does not matter.
SCRIPT = """
import torch
day = torch.__version__.partition("dev")[2][:8]
print(day, file=open("runs", "a"))
runs = open("runs").read().split().count(day)
assert {}
"""
COMMAND = "-- python flaky.py"


def write(condition):
    Path("flaky.py").write_text(SCRIPT.format(condition))


def count_runs():
    return len(Path("runs").read_text().split())


def test_a_higher_cap_goes_on_to_the_answer(cli, publish):
    publish([4, 3, 2, 1])
    write(f"day < '{stamp(2)}' or runs % 3")
    assert "use --flaky" in cli(f"{line(4, 1)} {COMMAND}", code=1).err
    Path("runs").unlink()
    stopped = cli(f"{line(4, 1)} --flaky --max-runs 16 {COMMAND}", code=3)
    assert "Expect about" in stopped.err
    assert "The range that is left" in stopped.err
    assert count_runs() == 16
    report = cli(f"{line(4, 1)} --flaky --format json {COMMAND}").json
    assert (report["first_bad"], report["certain"]) == (str(ago(2)), True)
    runs = [Path("runs").read_text().count(stamp(back)) for back in (2, 1)]
    assert report["flaky"].pop("confidence") >= 0.99
    assert report["flaky"] == {"failures": sum(n // 3 for n in runs), "runs": sum(runs)}
    saved = json.loads(Path(report["logs"], "state.json").read_text())
    assert sum(len(step["samples"]) for step in saved["steps"].values()) == count_runs()


def test_an_ordinary_search_goes_on_as_flaky_also_after_a_stop(cli, publish):
    publish([3, 2, 1])
    write(f"day < '{stamp(2)}' or runs % 3 != (1 if day == '{stamp(1)}' else 0)")
    stopped = cli(f"{line(3, 1)} --max-runs 3 {COMMAND}", code=3)
    assert f"{ago(2)} was good, and then bad" in stopped.err
    _, text, progress = cli(f"{line(3, 1)} {COMMAND}")
    assert "goes on as with --flaky" in progress
    assert f"First bad  {ago(2)}" in text
    assert "on the bad side" in text
    assert "not certain" not in text


def test_the_commit_is_found(cli, index, tmp_path):
    history = CommitHistory(tmp_path / "pytorch", {"torch/ops.py": "WORKS = True\n"})
    history.publish_nightly(index, ago(2))
    history.land("Add a module", {"torch/first.py": "X = 1\n"})
    guilty = history.land("Break it", {"torch/ops.py": "WORKS = False\n"})
    history.land("Add another", {"torch/second.py": "X = 1\n"})
    history.publish_nightly(index, ago(1))
    write("__import__('torch.ops').ops.WORKS or runs % 3, 'it is broken'")
    options = f"--flaky --to-commit --repo {history.path} --format json"
    commit = cli(f"{line(2, 1)} {options} {COMMAND}").json["commit"]
    assert (commit["hash"], commit["certain"]) == (guilty, True)
