"""Small git histories shaped like PyTorch's, with wheels that are built from their commits.

    history = CommitHistory(tmp_path / "pytorch")          # Its first commit is `history.start`.
    history.publish_nightly(index, ago(2))
    guilty = history.land("Break it", {"torch/ops.py": "WORKS = False\\n"})
    history.land("Speed it up", {"aten/src/add.cpp": "fast", "torch/old.py": None})
    history.publish_nightly(index, ago(1))

A wheel has its commit's files under torch/, torchgen/ and functorch/, less torch/csrc. Its
"binaries" are `torch/_C.py`, which is in no commit: `torch._C.SOURCES` maps each file under aten/,
c10/ and torch/csrc/ to its text at the commit that was built.
"""

import datetime as dt
import os
import subprocess
from pathlib import Path

from tests.support.days import ago
from tests.support.wheels import nightly, parts, wheel

PULL = "https://github.com/pytorch/pytorch/pull"
TAGS = "py3-none-any"
NATIVE = ("aten/", "c10/", "torch/csrc/")
SHIPPED = ("torch/", "torchgen/", "functorch/")
FIRST_FILES = {
    "torch/__init__.py": "from torch import _C, version\nfrom torch.version import __version__\n",
    "aten/src/add.cpp": "add",
}


class CommitHistory:
    """A repository. `files` map a path to its text, or to None to delete it."""

    def __init__(self, path, files=None, began=None):
        self.path = Path(path)
        self.path.mkdir(parents=True)
        self.git("init", "-q", "-b", "main", "--template=")
        self.tips, self.trees, self.parents, self.messages, self.numbers = {}, {}, {}, {}, {}
        self.now = dt.datetime.combine(began or ago(60), dt.time(), dt.UTC)
        self.start = self.commit("Start", FIRST_FILES | (files or {}))

    def git(self, *arguments, stdin=b""):
        environ = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-C", self.path, *arguments]
        return subprocess.check_output(command, input=stdin, env=environ).decode().strip()

    def commit(self, message, files=None, branch="main"):
        parent, files = self.tips.get(branch), files or {}
        self.now += dt.timedelta(minutes=1)
        stream = [
            f"commit refs/heads/{branch}\nmark :1\n",
            f"committer Dev <dev@example.invalid> {self.now.timestamp():.0f} +0000\n",
            _data(message),
            f"from {parent}\n" if parent else "",
            *(
                f"D {path}\n" if text is None else f"M 644 inline {path}\n{_data(text)}"
                for path, text in files.items()
            ),
            "\nget-mark :1\n",
        ]
        made = self.git("fast-import", "--quiet", stdin="".join(stream).encode())
        tree = self.trees.get(parent, {}) | files
        self.trees[made] = {path: text for path, text in tree.items() if text is not None}
        self.tips[branch], self.parents[made], self.messages[made] = made, parent, message
        return made

    def land(self, title, files=None, number=None, branch="main"):
        """Merge a pull request, whose number is then `numbers[hash]`. Give one to re-land it."""
        number = number or 1000 + len(self.messages)
        message = f"{title} (#{number})\n\nPull Request resolved: {PULL}/{number}\n"
        made = self.commit(message, files, branch)
        self.numbers[made] = number
        return made

    def revert(self, commit, branch="main"):
        title = self.messages[commit].partition("\n")[0]
        message = f'Revert "{title}"\n\nThis reverts commit {commit}.\n'
        return self.commit(message, self.diff(commit, self.parents[commit]), branch)

    def cherry_pick(self, commit, branch):
        title = self.messages[commit].partition("\n")[0]
        number = 9000 + len(self.messages)
        message = f"{title} (#{number})\n\n(cherry picked from commit {commit})\n"
        made = self.commit(message, self.diff(self.parents[commit], commit), branch)
        self.numbers[made] = number
        return made

    def diff(self, old, new):
        before, after = self.trees.get(old, {}), self.trees[new]
        return {p: after.get(p) for p in before | after if before.get(p) != after.get(p)}

    def branch(self, name, start=None):
        """Start a branch, such as release/2.9, from a commit or else the tip of main."""
        self.tips[name] = start or self.tips["main"]
        self.git("update-ref", f"refs/heads/{name}", self.tips[name])

    def cut(self, day, main=None):
        """Make a day's commit on the nightly branch. Later commits are dated after it."""
        main = main or self.tips["main"]
        self.now = max(self.now, dt.datetime.combine(day, dt.time(7), dt.UTC))
        files = self.diff(self.tips.get("nightly"), main)
        return self.commit(f"{day} nightly release ({main})\n", files, "nightly")

    def wheel(self, path, commit, requires=()):
        tree = self.trees[commit]
        native = {name: text for name, text in tree.items() if name.startswith(NATIVE)}
        members = {n: t for n, t in tree.items() if n.startswith(SHIPPED) and n not in native}
        members["torch/_C.py"] = f"SOURCES = {native!r}\n"
        members["torch/version.py"] = (
            f"__version__ = '{parts(path)[1]}'\ngit_version = '{commit}'\n"
        )
        return wheel(path, requires, members)

    def publish_nightly(self, index, day, main=None, base="2.9.0", requires=(), variant="cpu"):
        """Cut a nightly and put its wheel on the index. Returns the wheel's `git_version`."""
        built, path = self.cut(day, main), nightly(day, base=base, variant=variant, tags=TAGS)
        index.add(path, requires=requires, content=self.wheel(path, built, requires))
        return built

    def publish_release(self, index, version, branch, requires=(), variant="cpu", channel="stable"):
        """Tag the tip of a branch and put its wheel on the index. Returns its `git_version`."""
        built = self.tips[branch]
        self.git("tag", f"v{version}" if channel == "stable" else f"v{version}-rc1", built)
        path = f"{channel}/{variant}/torch-{version}+{variant}-{TAGS}.whl"
        index.add(path, requires=requires, content=self.wheel(path, built, requires))
        return built


def _data(text):
    return f"data {len(text.encode())}\n{text}\n"
