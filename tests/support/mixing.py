"""Histories given as whole trees, and a testbed for mixing them with the index's builds."""

import subprocess

from crawler.commands.bisect.commit.mixing import MixingTestbed
from crawler.commands.bisect.state import BisectConfig, State
from crawler.commands.bisect.testbed import InstallingTestbed
from crawler.install.request import interpret_install, read_extra_requirements
from crawler.install.sets import find_set, optional_companions_for
from crawler.model.settings import Settings
from crawler.model.target import running_platform, running_python
from crawler.repository.source import open_source
from crawler.request.arguments import RawArguments


def commit_trees(repo, trees):
    """Make a repository whose main has these trees, each of paths and bytes. Return the commits."""
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", repo], check=True)
    stream, before = [], {}
    for tree in trees:
        stream.append(b"commit refs/heads/main\ncommitter T <t@example.invalid> 0 +0000\ndata 0\n")
        stream += (f"D {path}\n".encode() for path in before.keys() - tree.keys())
        for path, data in tree.items() - before.items():
            stream.append(b"M 644 inline %b\ndata %d\n%b\n" % (path.encode(), len(data), data))
        before = tree
    git = ("git", "-C", repo)
    subprocess.run([*git, "fast-import", "--quiet"], input=b"".join(stream), check=True)
    return subprocess.check_output([*git, "rev-list", "--reverse", "main"], text=True).split()


def mixing_testbed(folder, repo, command, *, db=None, url=None, more=(), installer=None, **options):
    """Return a testbed whose builds are named as `run` takes them, and its state."""
    settings = Settings(db, url, online=True)

    def request_for(build):
        raw = RawArguments(what=["torch", build], variant="cpu", with_requirements=more)
        return interpret_install(settings, raw)

    def set_of(build):
        if build not in sets:
            request, extra = request_for(build)
            sets[build] = find_set(settings, request.selection, optional_companions_for(extra))
        return sets[build]

    sets = {}
    extra = read_extra_requirements(settings, RawArguments(with_requirements=more), {})
    target = {
        "variant": "cpu",
        "python": str(running_python()),
        "platform": str(running_platform()),
    }
    config = BisectConfig("", "", False, **target, packages=["torch"], command=command, **options)
    state = State(folder, config)
    (folder / "scratch").mkdir(parents=True)
    installing = InstallingTestbed(
        settings, state, extra, installer, set_of, (), folder / "scratch"
    )
    return MixingTestbed(installing, open_source(str(repo))), state
