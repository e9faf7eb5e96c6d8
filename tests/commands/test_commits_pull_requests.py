import pytest

from tests.support.commit_history import PULL, CommitHistory
from tests.support.days import ago
from tests.support.git_server import GitServer


@pytest.fixture
def history(tmp_path):
    """#500 is first in the nightly of 8 days ago, after 2.9 was branched."""
    made = CommitHistory(tmp_path / "pytorch", {"torch/fix.py": "broken\n"})
    made.git("tag", "v2.8.0", made.start)
    made.land("Prepare for #500", number=5000)
    made.branch("release/2.9")
    made.git("tag", "v2.9.0", made.land("Release only changes", number=7, branch="release/2.9"))
    made.cut(ago(9))
    made.fix = made.land("Fix it", {"torch/fix.py": "fixed\n"}, number=500)
    made.cut(ago(8))
    return made


@pytest.fixture(params=["clone", "server"])
def ask(request, cli, history, monkeypatch):
    monkeypatch.setattr("crawler.repository.source._FIRST_DEPTH", 2)
    with GitServer(history.path) as server:
        monkeypatch.setenv("CRAWLER_PYTORCH_REPO", server.url)
        option = "--online" if request.param == "server" else "--repo pytorch"
        yield lambda *words, code=0: cli(f"commits {option} --contains", *words, code=code)


def test_each_spelling_gives_the_nightly_and_the_release(ask, history):
    picked = history.commit("No word of the original", {"torch/fix.py": "fixed\n"}, "release/2.9")
    history.git("tag", "v2.9.1", picked)
    for spelling in (history.fix[:9], history.fix, " #500", "500", f"{PULL}/500/files#diff-1"):
        found = ask(spelling, "--format=json").json
        assert (found["commit"], found["first_nightly"]) == (history.fix, str(ago(8)))
        assert (found["pull_request"], found["in_newest_nightly"]) == (500, True)
        assert (found["first_release"], found["release_is_certain"]) == ("2.9.1", True)


def test_a_revert_and_a_reland_are_told(ask, history):
    revert = history.revert(history.fix)
    history.cut(ago(2))
    assert f"in {revert[:12]}, before the nightly of {ago(2)}" in ask("#500").out
    assert ask(history.fix, "--format=json").json["in_newest_nightly"] is False
    history.cut(ago(1))
    again = history.land("Fix it", {"torch/fix.py": "fixed better\n"}, number=500)
    assert f"Re-landed in {again[:12]}, with no nightly since" in ask("#500", code=1).err
    history.cut(ago(0))
    found = ask("#500", "--format=json").json
    assert (found["commit"], found["date"], found["in_newest_nightly"]) == (
        again,
        str(ago(0)),
        True,
    )
    assert [(one["event"], one["first_nightly"]) for one in found["history"]] == [
        ("landed", str(ago(8))),
        ("reverted", str(ago(2))),
        ("relanded", str(ago(0))),
    ]


def test_no_nightly_has_what_was_reverted_at_once_never_merged_or_only_released(ask, history):
    history.revert(history.land("Try it", {"torch/try.py": ""}, number=600))
    history.cut(ago(1))
    history.land("Keep main current")
    assert "Reverted in" in ask("#600", code=1).err
    assert "Not merged" in ask("#50", code=1).err
    assert "It is in release 2.9.0" in ask("#7", code=1).err
    for wrong in ("#x", "https://github.com/pytorch/vision/pull/500"):
        assert "not a pull request" in ask(wrong, code=2).err


def test_history_that_was_not_read_is_cannot_tell(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("crawler.repository.source._LARGEST_STEP", 2)
    history = CommitHistory(tmp_path / "pytorch", began=ago(1300))
    landed = {}
    for back in range(1200, 0, -100):
        landed[back] = history.land("Change", number=back)
        history.cut(ago(back))
    assert "out of date" in cli("commits --repo pytorch --contains #1", code=3).err
    with GitServer(history.path) as server:
        line = f"commits --repo {server.url} --format json --contains"
        assert cli(line, "#300").json["first_nightly"] == str(ago(300))
        assert "has not been merged since" in cli(line, "#1200", code=3).err
        assert cli(line, landed[1200]).json["first_nightly"] == str(ago(1200))
    assert "cannot read" in cli("commits --online --contains #1", code=3).err


@pytest.mark.parametrize("later", ["cherry-pick", "re-land"])
def test_a_landing_long_before_its_copy_is_found(cli, tmp_path, monkeypatch, later):
    monkeypatch.setattr("crawler.repository.source._LARGEST_STEP", 1)
    history = CommitHistory(tmp_path / "pytorch", began=ago(400))
    history.cut(ago(301))
    history.branch("release/2.9")
    fix = history.land("Fix it", {"torch/fix.py": ""}, number=500)
    for back in range(300, 0, -50):
        history.cut(ago(back))
        history.land("Change")
    if later == "cherry-pick":
        history.git("tag", "v2.9.1", history.cherry_pick(fix, "release/2.9"))
    else:
        history.revert(fix)
        history.land("Fix it", {"torch/fix.py": ""}, number=500)
    history.cut(ago(1))
    with GitServer(history.path) as server:
        found = cli(f"commits --repo {server.url} --format json --contains #500").json
        assert found["history"][0]["commit"] == fix
        history.land("One more")
        server.sent.clear()
        cli(f"commits --repo {server.url} --contains #500")
        assert len(server.sent) == 1  # What was fetched before is not fetched again.


def test_a_nightly_in_which_it_is_reverted_is_not_the_first_that_installs(cli, index, history):
    history.revert(history.fix)
    history.publish_nightly(index, ago(2))
    history.land("Fix it", {"torch/fix.py": "fixed\n"}, number=500)
    history.publish_nightly(index, ago(1))
    cli("crawl --probe-budget 0")
    line = "commits --repo pytorch --variant cpu --format json --contains"
    assert cli(line, history.fix).json["first_installable"] == str(ago(1))
