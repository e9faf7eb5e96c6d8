"""Whole bisections between releases, each from a new catalog."""

import shlex
from pathlib import Path

import pytest

from crawler.model.gpus import CUDA_HEADER
from tests.support.bisecting import TAGS, ends, stamp
from tests.support.commit_history import CommitHistory
from tests.support.days import ago
from tests.support.wheels import commit_of, cuda_header, nightly, wheel

# It fails with the code that the file `faults` gives for its version, or its day.
CHECK = """
import json, sys, torch
name = torch.__version__.partition("+")[0].rpartition("dev")[2]
print(name, file=open("runs", "a"))
sys.exit(json.load(open("faults")).get(name, 0))
"""
BASES = {back: "2.8.0" if back > 12 else "2.9.0" if back > 3 else "2.10.0" for back in range(1, 19)}
RELEASES = ("2.8.0", "2.8.1", "2.9.0", "2.9.1")


def release(version, variant="cpu", channel="stable"):
    return f"{channel}/{variant}/torch-{version}+{variant}-{TAGS}.whl"


@pytest.fixture
def bisect(cli, index):
    index.add(*(nightly(ago(n), base=base, variant="cpu", tags=TAGS) for n, base in BASES.items()))
    index.add(*map(release, RELEASES), release("2.10.0", channel="test"))
    Path("check.py").write_text(CHECK)

    def run(options, bad=(), other=(), code=0):
        names = {stamp(one) if isinstance(one, int) else one: 1 for one in bad}
        names |= {stamp(back): 7 for back in other}
        Path("faults").write_text(str(names).replace("'", '"'))
        return cli(f"bisect {options} -- python check.py", code=code)

    return run


def ran():
    return list(dict.fromkeys(Path("runs").read_text().split()))


def test_releases_are_run_and_then_the_nightlies_between_their_cuts(bisect, cli):
    # It came just after 2.8 was cut, so the last nightly of 2.8 has it and the release does not.
    result = bisect("--good 2.8 --bad v2.9.1", bad=[*range(1, 15), "2.9.0", "2.9.1"])
    assert ran()[:2] == ["2.8.0", "2.9.1"]
    assert f"Last good  {ago(15)}  torch 2.8.0.dev{stamp(15)}+cpu" in result.out
    assert f"First bad  {ago(14)}" in result.out
    [repeat] = (row for row in result.out.splitlines() if row.startswith("Repeat"))
    assert "bisect --good 2.8.0 --bad 2.9.1 --variant cpu" in repeat
    again = cli(shlex.join(shlex.split(repeat)[2:]))
    assert "Resuming" in again.err
    assert again.out == result.out


def test_a_fault_in_a_patch_release_needs_no_nightly(bisect, index):
    options = f"--good torch==2.9.0 --bad {index.url_of(release('2.9.1'))} --format json"
    report = bisect(options, bad=["2.9.1"]).json
    assert ends(report) == ("2.9.0", "2.9.1", [])
    assert (report["certain"], report["branch"]) == (True, "release/2.9")
    old, new = (commit_of(release(version)) for version in ("2.9.0", "2.9.1"))
    assert report["commits"]["after"]["release"] == new
    assert report["git_bisect"] == f"git bisect start {new} {old}"
    assert ran() == ["2.9.0", "2.9.1"]


def test_a_nightly_that_fails_otherwise_does_not_hide_a_cherry_pick(bisect):
    result = bisect("--good 2.8.1 --bad 2.9.1", bad=["2.9.0", "2.9.1"], other=[4])
    assert f"Last good  {ago(8)}" in result.out
    assert "First bad  2.9.0" in result.out
    assert "on that release branch" in result.out
    assert f"{ago(4)} is skipped (exit 7; on the bad end: exit 1" in result.err


def test_a_fix_that_only_the_good_release_has(bisect):
    report = bisect("--good 2.8.1 --bad latest --format json", bad=[*BASES, "2.8.0"]).json
    assert (report["last_bad"], report["first_good"]) == ("2.8.0", "2.8.1")
    assert "has a fix" in report["note"]


def test_purged_nightlies_leave_the_releases(bisect, index):
    for back in range(4, 19):
        del index.files[nightly(ago(back), base=BASES[back], variant="cpu", tags=TAGS)]
    result = bisect(f"--good 2.8.0 --bad {ago(2)} --format json", bad=[1, 2, 3, "2.9.0", "2.9.1"])
    assert ends(result.json) == ("2.8.1", "2.9.0", [])
    assert result.json["branch"] is None
    assert "No nightly between 2.8.1 and 2.9.0" in result.json["note"]


def test_a_replaced_candidate_is_tested_again(bisect, index):
    options = "--bad 2.9.1 --good 2.10.0rc1 --find-fix --format json"
    bad = [*range(3, 19), *RELEASES]
    assert bisect(options, bad).json["first_good"] == str(ago(2))
    index.add(release("2.10.0", channel="test"), requires=['six; extra == "new"'])
    said = bisect(options, [*bad, "2.10.0"], code=1).err
    assert "candidate of 2.10.0 has changed" in said
    assert "both bad" in said


def test_mistakes_are_explained(bisect):
    for options, code, said in (
        ("--good 2.8 --bad 2.9 --as-of-day", 2, "2.8.0.dev"),
        ("--good 2.9.1 --bad 2.9", 2, "--bad 2.9.0 is before --good 2.9.1"),
        (f"--good 2.9 --bad {ago(4)}", 2, "add --find-fix"),
        ("--good 2.9 --bad v2.9.0", 2, "are both 2.9.0"),
        ("--good 2.8.0+cpu --bad 2.9.0+cu128", 2, "cpu and cu128"),
        ("--good torchvision==0.23.0 --bad 2.9", 2, "is not torch"),
        ("--good 2.8.7 --bad 2.9", 1, "2.8.7"),
    ):
        assert said in bisect(options, code=code).err


def test_by_hand(bisect, cli):
    shown = cli("bisect start --good 2.8.1 --bad 2.9.1 --format json").json
    asked = []
    while "next" in shown:
        asked.append(shown["next"])
        shown = cli("bisect good --format json").json
    assert asked == [str(ago(4)), str(ago(8)), "2.9.0"]
    assert ends(shown) == ("2.9.0", "2.9.1", [])


def test_auto_suits_both_ends_and_is_kept_on_resuming(bisect, index):
    def publish(version, variant, architecture="sm_80"):
        path = release(version, variant)
        members = dict.fromkeys(("torch/__init__.py",), f"__version__ = '{version}'")
        members[CUDA_HEADER] = cuda_header(architecture)
        index.add(path, content=wheel(path, (), members))

    publish("2.9.1", "cu130")
    publish("2.9.0", "cu128", "sm_90")
    publish("2.9.1", "cu128")
    for version in ("2.9.0", "2.9.1"):
        publish(version, "cu126")
    options = "--good 2.9.0 --bad 2.9.1 --gpu sm_80 --driver 580"
    assert "2.9.1+cu126" in bisect(options, ["2.9.1"]).out
    assert "cu126, as when this search began" in bisect(options, ["2.9.1"]).err


@pytest.mark.parametrize("is_fix", [False, True], ids=["a fault in 2.9.0", "a fix in 2.8.0"])
def test_the_commit_on_a_branch_is_found_from_the_nightly_before_its_cut(
    cli, index, tmp_path, is_fix
):
    works, fails = {"torch/ops.py": ""}, {"torch/ops.py": "1 / 0"}
    history = CommitHistory(tmp_path / "pytorch", fails if is_fix else works)
    for back in range(13, 0, -1):
        history.land("Add a module", {f"torch/new{back}.py": ""})
        history.publish_nightly(index, ago(back), base=f"2.{10 - (back + 4) // 6}.0")
        if series := {10: "2.8", 4: "2.9"}.get(back):
            history.branch(branch := f"release/{series}")
            if is_fix == (series == "2.8"):
                picked = history.land("Change ops", works if is_fix else fails, branch=branch)
            history.commit("Release only changes", {"torch/release.py": ""}, branch)
            history.publish_release(index, f"{series}.0", branch)
    options = f"--good 2.8 --bad 2.9 --to-commit --repo {history.path} --format json"
    report = cli(f"bisect {options} -- python -c", "import torch.ops").json
    assert report["first_good" if is_fix else "first_bad"] == ("2.8.0" if is_fix else "2.9.0")
    assert (report["commit"]["hash"], report["commit"]["certain"]) == (picked, True)
