import random

import pytest

from crawler.commands.commits.releases import first_release
from crawler.environment.git import Clone
from tests.support.days import ago
from tests.support.repository import Repository

PULL = "https://github.com/pytorch/pytorch/pull"


class Project(Repository):
    """A repository with files, in which git itself makes the cherry-picks and the reverts."""

    def write(self, name, text, message):
        (self.path / name).write_text(text)
        self.git("add", name)
        self.git("commit", "-qm", message)
        return self.git("rev-parse", "HEAD")

    def land(self, number, text="fixed\n", name="fix.py"):
        message = f"Fix it (#{number})\n\nPull Request resolved: {PULL}/{number}"
        return self.write(name, text, message)

    def redo(self, verb, commit, *options, message=None):
        self.git(verb, "--no-edit", *options, commit)
        if message:
            self.git("commit", "--amend", "-qm", message)
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def repo(tmp_path):
    """2.9.0 is released, the fix lands after its cut, and its branch is checked out."""
    project = Project(tmp_path / "pytorch")
    start = project.write("fix.py", "broken\n", "Start")
    project.git("tag", "v2.8.0")
    project.fix = project.land(100)
    project.cut(ago(2), start)
    project.cut(ago(1), project.fix)
    project.git("checkout", "-qb", "release/2.9", start)
    project.write("version.txt", "2.9", "Release only changes (#1)")
    project.git("tag", "-am", "2.9.0", "v2.9.0")
    return project


def ask(cli, repo, path="pytorch"):
    line = f"commits --repo {path} --contains {repo.fix}"
    return cli(f"{line} --format json").json, cli(line).out


@pytest.mark.parametrize(
    ("message", "text", "proof"),
    [
        ("Other (#7)\n\n(cherry picked from commit {})", "adapted\n", "cherry_picked_from"),
        ("Fix it (#100) (#7)", "adapted\n", "pull_request"),
        (f"Other (#7)\n\nPull Request resolved: {PULL}/100", "adapted\n", "pull_request"),
        ("Picks (#7)\n\n* Fix it (#100)\n\n* More (#101)", "adapted\n", "pull_request"),
        ("Other (#7)", "fixed\n", "patch"),
        ("Fix it (#7)", "adapted\n", None),
        ("Fix it (#1000)", "adapted\n", None),
        ("Prepare for #100 (#7)\n\nSee {}", "adapted\n", None),
        ("Other (#7)", "  fixed\n", None),
    ],
)
def test_what_proves_a_cherry_pick(cli, repo, message, text, proof):
    picked = repo.write("fix.py", text, message.format(repo.fix))
    repo.git("tag", "v2.9.1")
    found, shown = ask(cli, repo)
    answer = found["first_release"], found["release_proof"], found["release_commit"]
    assert answer == (("2.9.1", proof, picked) if proof else (None, None, None))
    assert found["release_is_certain"]
    assert ("2.9.1, as a cherry-pick" if proof else "none up to 2.9.1") in shown


def test_a_candidate_is_no_release_and_versions_sort_as_numbers(cli, repo):
    repo.git("tag", "v2.10.0-rc2", "main")
    repo.git("tag", "v2.10.0-rc10", "main")
    repo.git("tag", "viable", "main")
    found, shown = ask(cli, repo)
    assert (found["first_release"], found["first_candidate"]) == (None, "2.10.0rc2")
    assert "2.10.0rc2" in shown
    repo.git("tag", "v2.10.0", "main")
    assert "2.10.0, by ancestry" in ask(cli, repo)[1]
    repo.redo("cherry-pick", repo.fix, "-x")
    repo.git("tag", "v2.9.1")
    assert ask(cli, repo)[0]["first_release"] == "2.9.1"


@pytest.mark.parametrize("message", [None, 'Revert "Fix it (#100)" (#8)', "Undo it"])
def test_a_reverted_change_is_not_in_until_it_lands_again(cli, repo, message):
    repo.git("checkout", "-q", "main")
    revert = repo.redo("revert", repo.fix, message=message)
    repo.git("tag", "v2.10.0")
    found, shown = ask(cli, repo)
    assert (found["first_release"], found["reverted_in"]) == (None, "2.10.0")
    assert revert[:12] in shown
    repo.land(100, "fixed better\n")
    repo.git("tag", "v2.11.0")
    assert ask(cli, repo)[0]["first_release"] == "2.11.0"


def test_a_pick_of_an_earlier_landing_is_not_the_later_one(repo):
    repo.redo("cherry-pick", repo.fix, "-x")
    repo.git("tag", "v2.9.1")
    repo.git("checkout", "-q", "main")
    repo.redo("revert", repo.fix)
    assert first_release(Clone(str(repo.path)), repo.land(100, "fixed better\n")).first is None


def test_missing_tags_or_files_cannot_tell(cli, repo, tmp_path):
    repo.write("fix.py", "fixed\n", "Other (#7)")
    repo.git("tag", "v2.9.2")
    found, _ = ask(cli, repo)
    assert (found["first_release"], found["release_is_certain"]) == ("2.9.2", False)
    repo.git("config", "uploadpack.allowFilter", "true")
    for name, option in (("untagged", "--no-tags"), ("partial", "--filter=blob:none")):
        repo.git("clone", "-qn", option, repo.path.as_uri(), tmp_path / name)
        found, shown = ask(cli, repo, name)
        if found["first_release"] is None:  # An old git fetches the files by itself.
            assert not found["release_is_certain"]
            assert "cannot tell" in shown
        else:
            assert name == "partial"


def test_a_commit_of_a_release_branch_alone_names_its_release(cli, repo):
    said = cli("commits --repo pytorch --contains v2.9.0", code=1).err
    assert "It is in release 2.9.0, by ancestry" in said


@pytest.mark.parametrize("seed", range(8))
def test_a_release_has_a_change_if_its_files_do(tmp_path, seed):
    rng, repo = random.Random(seed), Project(tmp_path / "pytorch")
    repo.write("start", "", "Start")
    landed, branches, having = {}, {"main": {}}, {}  # A branch maps a change to its last step.

    def step(branch):
        number = rng.randrange(100, 103)
        name, last = f"{number}.py", branches[branch].get(number)
        if number not in landed:
            if branch != "main":
                return
            new = landed[number] = repo.land(number, name=name)
        elif (repo.path / name).exists() or (last and rng.random() < 0.5):
            new = repo.redo("revert", last)
        else:
            options = rng.choice([(), ("-x",)])
            new = repo.redo(
                "cherry-pick", landed[number], *options, message=rng.choice([None, "Fix it"])
            )
        branches[branch][number] = new
        repo.git("commit", "--allow-empty", "-qm", f"Another change on {branch}")

    for minor in range(3):
        for _ in range(2):
            step("main")
        repo.git("branch", f"r{minor}")
        branches[f"r{minor}"] = dict(branches["main"])
    for minor in range(3):
        repo.git("checkout", "-q", f"r{minor}")
        repo.git("commit", "--allow-empty", "-qm", "Release only changes")
        for patch in range(2):
            step(f"r{minor}")
            repo.git("tag", tag := f"v2.{minor}.{patch}")
            having[tag] = {path.name for path in repo.path.iterdir()}
    for number, commit in landed.items():
        first = first_release(Clone(str(repo.path)), commit).first
        expected = next((tag for tag, names in having.items() if f"{number}.py" in names), None)
        assert (first and first.tag.name) == expected
