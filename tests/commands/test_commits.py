import pytest

from tests.support.days import ago
from tests.support.repository import Repository
from tests.support.wheels import commit_of, nightly, wheel

TARGET = "--variant cu130 --python 3.11 --platform linux"


@pytest.fixture
def repo(tmp_path):
    """All of main exists before any cut, so every cut lags; days 4 and 3 share a commit."""
    repository = Repository(tmp_path / "pytorch")
    repository.main = [repository.commit(f"Change {n}") for n in range(6)]
    repository.cuts = {
        back: repository.cut(ago(back), repository.main[n])
        for back, n in {5: 0, 4: 1, 3: 1, 2: 3, 1: 4}.items()
    }
    return repository


def test_a_day_gives_both_hashes_labelled(cli, repo):
    cli(f"commits --date {ago(3)}", code=3)
    assert "5 nightly commits" in cli("commits --repo pytorch").out
    expected = {"date": str(ago(3)), "nightly": repo.cuts[3], "main": repo.main[1]}
    assert cli(f"commits --date {ago(3)} --format json").json == expected
    assert f"nightly branch  {repo.cuts[3]}" in cli(f"commits --date {ago(3)}").out


@pytest.mark.parametrize(("change", "first"), [(0, 5), (1, 4), (2, 2), (3, 2), (4, 1)])
def test_contains_goes_by_ancestry(cli, repo, change, first):
    found = cli(f"commits --repo pytorch --contains {repo.main[change][:9]} --format json").json
    assert found["first_nightly"] == str(ago(first))


def test_the_first_that_installs_can_be_later(cli, index, repo):
    index.add(nightly(ago(5)), nightly(ago(1)))
    cli("crawl --probe-budget 0")
    found = cli(f"commits --repo pytorch --contains main~3 {TARGET} --format json").json
    assert (found["first_nightly"], found["first_installable"]) == (str(ago(2)), str(ago(1)))


def test_only_a_current_clone_can_say_no(cli, repo):
    line = "commits --repo pytorch --contains main"
    assert "No nightly" in cli(line, code=1).err
    repo.git("update-ref", "refs/heads/nightly", repo.cuts[3])
    assert "fetch" in cli(line, code=3).err
    cli(f"commits --repo pytorch --contains {'f' * 40}", code=3)


@pytest.mark.parametrize("revision", ["origin/main", "origin/main~1"])
def test_a_shallow_clone_cannot_tell(cli, repo, tmp_path, revision):
    repo.git(
        "clone", "-q", "--depth=2", "--no-single-branch", repo.path.as_uri(), tmp_path / "shallow"
    )
    assert "--unshallow" in cli(f"commits --repo shallow --contains {revision}", code=3).err


@pytest.mark.usefixtures("repo")
@pytest.mark.parametrize(
    "line", ["--repo nowhere", "--repo pytorch --contains=--all", "--contains x"]
)
def test_bad_input(cli, line):
    assert cli(f"commits {line}", code=2).err


def test_online_reads_the_wheel_and_does_not_call_it_main(cli, index):
    known, unknown = nightly(ago(1)), nightly(ago(2))
    index.add(known)
    index.add(
        unknown, content=wheel(unknown, members={"torch/version.py": "git_version = 'Unknown'"})
    )
    cli("crawl --probe-budget 0")
    cli(f"commits --date {ago(1)} --online")
    found = cli(f"commits --date {ago(1)} --format json").json
    assert (found["nightly"], found["main"]) == (commit_of(known), None)
    assert "unknown" in cli(f"commits --date {ago(2)} --online", code=3).err


def test_of_two_cuts_on_one_day_the_wheels_own_counts(cli, index, repo):
    first_cut, built = repo.cuts[1], nightly(ago(1))
    for back in (1, 0):
        repo.cut(ago(back), repo.main[5])
    index.add(nightly(ago(0)))
    index.add(
        built, content=wheel(built, members={"torch/version.py": f"git_version = '{first_cut}'"})
    )
    assert "cut twice" in cli(f"commits --repo pytorch --date {ago(1)}").err
    assert repo.main[4] in cli(f"commits --date {ago(1)} --online --variant cpu").out
    found = cli(f"commits --repo pytorch --contains main {TARGET} --format json").json
    assert found["first_installable"] == str(ago(0))


def test_a_commit_older_than_the_first_dated_nightly_may_be_in_an_earlier_one(cli, tmp_path):
    clone = Repository(tmp_path / "pytorch")
    clone.commit("A nightly with no date in its title", "nightly")
    old, first, second = (clone.commit(f"Change {n}") for n in range(3))
    clone.cut(ago(2), first)
    clone.cut(ago(1), second)
    line = "commits --repo pytorch --contains"
    assert f"{ago(2)} or earlier" in cli(line, old).out
    bounds = [cli(line, one, "--format=json").json["or_earlier"] for one in (old, first, second)]
    assert bounds == [True, False, False]


@pytest.mark.usefixtures("repo")
@pytest.mark.parametrize("requires", [[], ["not a requirement"]])
def test_a_first_installable_day_may_be_unverified(cli, index, requires):
    index.add(nightly(ago(2)), requires=requires)
    said = cli(f"commits --repo pytorch --contains main~3 {TARGET} --online").err
    assert (f"The set of {ago(2)} is unverified" in said) == bool(requires)
