"""A git repository shaped like PyTorch's: main, and a nightly branch that shares no history."""

import subprocess


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.git("init", "-q", "-b", "main")
        self._tree = self.git("mktree")
        self._tips = {}

    def git(self, *arguments):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        command = ["git", *identity, "-C", self.path, *arguments]
        return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True).strip()

    def commit(self, title, branch="main"):
        parent = ["-p", self._tips[branch]] if branch in self._tips else []
        self._tips[branch] = self.git("commit-tree", self._tree, *parent, "-m", title)
        self.git("update-ref", f"refs/heads/{branch}", self._tips[branch])
        return self._tips[branch]

    def cut(self, day, main):
        return self.commit(f"{day} nightly release ({main})", "nightly")
