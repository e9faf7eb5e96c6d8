"""From a range of days to the commit, with real git and real installs."""

import shlex
from pathlib import Path

import pytest

from tests.support.bisecting import line
from tests.support.commit_history import PULL, CommitHistory
from tests.support.days import ago
from tests.support.installers import registry

CHECK = """
import torch, torch.ops
print(torch.__version__, file=open("runs", "a"))
assert torch.ops.WORKS and torch._C.SOURCES["aten/src/add.cpp"] != "wrong", "it is broken"
"""
COMMAND = "-- python check.py"


@pytest.fixture
def history(index, tmp_path):
    Path("check.py").write_text(CHECK)
    made = CommitHistory(tmp_path / "pytorch", {"torch/ops.py": "WORKS = True\n"})
    made.publish_nightly(index, ago(2))
    return made


def count_runs():
    return len(Path("runs").read_text().splitlines())


def test_a_finished_search_goes_on_to_the_commit(cli, index, history):
    history.land("Add a module", {"torch/first.py": "X = 1\n"})
    history.land("Tune a kernel", {"aten/src/mul.cpp": "mul"})
    guilty = history.land("Break \x1b[2Jit", {"torch/ops.py": "WORKS = False\n"})
    history.land("Rename a module", {"torch/first.py": None, "torch/second.py": "X = 1\n"})
    skew = "from torch import _C\nassert 'aten/src/new.cpp' in _C.SOURCES, 'no such kernel'\n"
    history.land("Skew", {"aten/src/new.cpp": "", "torch/ops.py": f"{skew}WORKS = False\n"})
    history.publish_nightly(index, ago(1))
    number = history.numbers[guilty]

    search = line(2, 1, "--setup true --timeout 60")
    assert "--to-commit" in cli(f"{search} {COMMAND}").out.splitlines()[-1]
    _, text, progress = cli(f"{search} --to-commit --repo {history.path} {COMMAND}")
    assert "Resuming with 2 saved verdicts" in progress
    assert f"{PULL}/{number}" in text
    assert guilty in text
    assert "\x1b" not in text
    _, _, *repeat = shlex.split(next(row for row in text.splitlines() if row.startswith("Repeat")))

    runs = count_runs()
    repeat[1:1] = ["--repo", str(history.path), "--work-dir", "work", "--format", "json"]
    report = cli("", *repeat).json
    assert report["commit"] == {
        "cause": "python",
        "hash": guilty,
        "pull_request": number,
        "title": f"Break \x1b[2Jit (#{number})",
        "certain": True,
        "candidates": [],
        "pin": None,
    }
    assert count_runs() - runs == 8 + 4  # It resumed, and only confirmed the days and the commit.


def test_a_native_cause_gets_a_git_bisect_line_that_is_limited_to_it(cli, index, history):
    built = [history.land("Break add", {"aten/src/add.cpp": "wrong"})]
    history.land("Add a module", {"torch/first.py": "X = 1\n"})
    built.append(history.land("Bind it", {"torch/csrc/a b.cpp": "bound"}))
    history.land("Test it", {"test/test_add.py": ""})
    history.publish_nightly(index, ago(1))

    report = cli(f"{line(2, 1)} --to-commit --repo {history.path} --format json {COMMAND}").json
    commit = report["commit"]
    assert (commit["cause"], commit["hash"], commit["certain"]) == ("native", None, False)
    assert [one["hash"] for one in commit["candidates"]] == built
    new, old, *paths = shlex.split(report["git_bisect"])[3:]
    assert history.git("rev-list", "--reverse", f"{old}..{new}", *paths).split() == built


def test_the_day_is_reported_when_the_repository_is_not_there(cli, index, history):
    history.land("Break it", {"torch/ops.py": "WORKS = False\n"})
    history.publish_nightly(index, ago(1))

    report = cli(f"{line(2, 1)} --to-commit --repo missing --format json {COMMAND}").json
    assert (report["first_bad"], report["certain"]) == (str(ago(1)), True)
    assert (report["commit"]["cause"], report["commit"]["hash"]) == ("unknown", None)
    assert "missing" in report["commit_notes"][0]


def test_a_pinned_library_is_swapped_alone(cli, index, tmp_path):
    history = CommitHistory(tmp_path / "pytorch")
    history.publish_nightly(index, ago(2), requires=["one==1.0", "two==1.0"])
    history.land("Add a module", {"torch/first.py": "X = 1\n"})
    history.publish_nightly(index, ago(1), requires=["one==2.0", "two==2.0"])
    check = "from importlib.metadata import version; assert version('two') == '1.0'"

    with registry(*(f"{n}-{v}.0-py3-none-any.whl" for n in ("one", "two") for v in (1, 2))):
        options = f"--to-commit --repo {history.path} --format json"
        commit = cli(f"{line(2, 1, options)} -- python -c", check).json["commit"]
    assert (commit["cause"], commit["pin"], commit["hash"]) == ("pins", "two", None)


def test_a_fix_on_a_release_branch_is_named_with_its_original(cli, index, history):
    history.land("Break it", {"torch/ops.py": "WORKS = False\n"})
    history.publish_nightly(index, ago(1))
    history.branch("release/2.9")
    history.publish_release(index, "2.9.0", "release/2.9")
    original = history.land("Fix it", {"torch/ops.py": "WORKS = True\n"})
    picked = history.cherry_pick(original, "release/2.9")
    history.land("Add a module", {"torch/first.py": "X = 1\n"}, branch="release/2.9")
    history.publish_release(index, "2.9.1", "release/2.9")

    options = f"--find-fix --variant cpu --to-commit --repo {history.path} --format json"
    report = cli(f"bisect --bad 2.9.0 --good 2.9.1 {options} {COMMAND}").json
    commit = report["commit"]
    assert (commit["hash"], commit["pull_request"]) == (picked, history.numbers[picked])
    assert f"{original} (#{history.numbers[original]})" in report["commit_notes"][-1]
