import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from crawler.model.errors import InputError
from crawler.repository.partial_clone import cached_clones
from crawler.repository.remote import choose_remote
from crawler.repository.source import SourceError, open_source
from tests.support.commit_history import CommitHistory
from tests.support.days import ago
from tests.support.git_server import GitServer

LARGE = random.Random(0).randbytes(200_000).hex()


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    made = CommitHistory(tmp_path_factory.mktemp("git") / "pytorch", {"docs/large": LARGE})
    rng = random.Random(0)
    paths = ["torch/a.py", "torch/nn/b c.py", "aten/é.cpp", "torch/nn/d.py"]
    made.main = [made.start]
    for n in range(40):
        files = {p: rng.choice([None, f"{n}\n"]) for p in rng.sample(paths, rng.randrange(3))}
        made.main.append(made.land(f"Change {n}", files))
        if n == 5:
            made.branch("release/2.9")
    made.built = made.cut(ago(2), made.main[30])
    made.release = [made.land("Pick", branch="release/2.9") for _ in range(9)][-1]
    return made


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr("crawler.repository.source._FIRST_DEPTH", 4)


@pytest.fixture
def server(history):
    with GitServer(history.path) as running:
        yield running


def read_a_day(repo, history):
    """Check a range of commits and their files against what was committed."""
    source = open_source(str(repo))
    commits = source.commits_between(history.main[20], source.main_commit(history.built))
    assert [commit.hash for commit in commits] == history.main[21:31]
    blobs = source.read_blobs(c.new_blob for one in commits for c in one.changes if c.new_blob)
    for commit in commits:
        files = {c.path: c.new_blob and blobs[c.new_blob].decode() for c in commit.changes}
        assert files == history.diff(commit.parent, commit.hash)
        assert commit.pull_request == history.numbers[commit.hash]
    return source


def snapshot(folder):
    return {p: p.is_file() and (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.rglob("*")}


def test_a_day_takes_few_requests_no_other_files_and_none_again(history, server):
    read_a_day(server.url, history)
    assert len(server.sent) <= 6
    assert sum(server.sent) < len(LARGE) / 10
    server.sent.clear()
    read_a_day(server.url + ".git", history)
    assert server.sent == []


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_questions_agrees_with_the_history(history, server, seed):
    rng, source = random.Random(seed), open_source(server.url)
    for turn in range(4):
        old, new = sorted(rng.sample(range(41), 2))
        found = source.commits_between(history.main[old], history.main[new])
        assert [commit.hash for commit in found] == history.main[old + 1 : new + 1]
        changes = source.changes(history.main[new], history.main[old])
        assert {c.path for c in changes} == set(history.diff(history.main[new], history.main[old]))
        if turn == seed:
            assert source.branch_point(history.release).hash == history.main[6]
    with pytest.raises(SourceError, match="not an ancestor"):
        source.commits_between(history.release, history.main[30])


@pytest.mark.parametrize("options", [(), ("--bare",), ("--depth=25", "--no-single-branch")])
def test_a_users_clone_is_read_and_not_changed(history, tmp_path, options):
    clone = tmp_path / "my clone"
    history.git("clone", "-q", *options, history.path.as_uri(), clone)
    if not options:  # Leave only remote-tracking branches.
        history.git("-C", clone, "checkout", "-q", "--detach")
        history.git("-C", clone, "branch", "-qD", "main")
    before = snapshot(clone)
    source = read_a_day(clone, history)
    if "--depth=25" in options:
        with pytest.raises(SourceError, match="--unshallow"):
            source.branch_point(history.release)
    else:
        assert source.branch_point(history.release).hash == history.main[6]
    assert snapshot(clone) == before


@pytest.mark.parametrize(
    ("option", "advice"), [("--filter=blob:none", "partial"), ("--single-branch", "nightly")]
)
def test_a_users_clone_that_lacks_something_says_so(history, server, tmp_path, option, advice):
    history.git("clone", "-qn", option, server.url, clone := tmp_path / "clone")
    before = snapshot(clone)
    with pytest.raises(SourceError, match=advice):
        read_a_day(clone, history)
    assert snapshot(clone) == before


def test_the_users_settings_do_not_redirect_it(history, tmp_path, monkeypatch):
    other = CommitHistory(tmp_path / "other").path
    (hook := tmp_path / "reference-transaction").write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    (tmp_path / ".gitconfig").write_text(
        f"[core]\nhooksPath={tmp_path}\n[protocol]\nversion=0\nallow=never\n"
        "[safe]\nbareRepository=explicit\n[transfer]\nfsckObjects=true\n[fetch]\nprune=true\n"
    )
    for name in ("DIR", "WORK_TREE", "OBJECT_DIRECTORY", "COMMON_DIR", "NAMESPACE", "SHALLOW_FILE"):
        monkeypatch.setenv(f"GIT_{name}", str(other / ".git"))
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    before = snapshot(other)
    read_a_day(history.path, history)
    assert snapshot(other) == before


def test_a_password_is_not_stored_shown_or_asked_for(history, tmp_path, monkeypatch, cli):
    (asker := tmp_path / "ask").write_text(f"#!/bin/sh\ntouch {tmp_path}/asked\n")
    asker.chmod(0o755)
    (tmp_path / ".gitconfig").write_text(f"[credential]\nhelper=store\n[core]\naskPass={asker}\n")
    monkeypatch.setenv("SSH_ASKPASS", str(asker))
    with GitServer(history.path, login="me:s3cret") as server:
        for login in ("", "me:s3cret-not@"):
            with pytest.raises(SourceError, match="cannot fetch") as raised:
                read_a_day(server.url.replace("//", f"//{login}"), history)
            assert "s3cret" not in str(raised.value)
        read_a_day(server.url.replace("//", "//me:s3cret@"), history)
    assert "s3cret" not in repr(snapshot(tmp_path)) + cli("cache").out
    assert not (tmp_path / "asked").exists()


def test_a_server_without_filters_is_named_and_limited(history, monkeypatch):
    warned = []
    monkeypatch.setattr("crawler.model.log.warning", warned.append)
    with GitServer(history.path, filters=False) as server:
        read_a_day(server.url, history)
        assert "does not support partial clones" in warned[0]
        monkeypatch.setattr("crawler.repository.partial_clone.FETCH_LIMIT", 100_000)
        with pytest.raises(SourceError, match="stopped fetching"):
            open_source(server.url).branch_point(history.release)
    assert cached_clones() == []


def test_it_survives_a_kill_and_a_second_reader(history, server):
    arrived, killed = threading.Event(), threading.Event()
    server.on_fetch = lambda: (arrived.set(), killed.wait(60))
    program = "import sys; from crawler.repository.source import *; "
    program += "open_source(sys.argv[1]).main_commit(sys.argv[2])"
    with subprocess.Popen([sys.executable, "-c", program, server.url, history.built]) as process:
        assert arrived.wait(60)
        process.kill()
    (cached_clones()[0].path / "shallow.lock").touch()
    killed.set()
    with ThreadPoolExecutor() as pool:
        list(pool.map(read_a_day, [server.url] * 2, [history] * 2))


def test_what_cannot_be_reached_gives_the_reason(history, server, monkeypatch, gpu_tools):
    for repo, commit, reason in [
        (None, history.built, "connect"),
        ("nowhere", history.built, "not appear to be a git repository"),
        (server.url, "f" * 40, "commit ffffffffffff"),
        (server.url, "+refs/*:refs/*", "not a full hash"),
    ]:
        with pytest.raises(SourceError, match=reason):
            open_source(repo).main_commit(commit)
    with pytest.raises(InputError):
        choose_remote(" ")
    gpu_tools("echo git version 2.25.1", name="git")
    with pytest.raises(SourceError, match=r"needs git 2\.31"):
        open_source("elsewhere").main_commit(history.built)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SourceError, match="cannot run git"):
        open_source(server.url).main_commit(history.built)


def test_cache_shows_it_and_clears_it_unless_it_is_in_use(history, cli):
    source = read_a_day(history.path, history)
    assert str(history.path) in cli("cache").out
    with source.clone.locked():
        (kept,) = cli("cache clear --format json").json
    assert (kept["repository"], kept["wheels"]) == (str(history.path), [])
    assert cli("cache clear --format json").json == []
    assert not source.clone.path.exists()
    assert source.main_commit(history.built) == history.main[30]
