"""Where commits come from: a server, or a user's clone."""

from __future__ import annotations

import hashlib
import os
import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from crawler.model.errors import CannotTellError, InputError
from crawler.model.text import redact
from crawler.model.urls import without_credentials

DEFAULT_REPOSITORY = "https://github.com/pytorch/pytorch"


class SourceError(CannotTellError):
    """Git is missing, or the repository or a commit cannot be reached. The text is the reason."""


class Remote(NamedTuple):
    """A repository to fetch from."""

    location: str  # A URL, which may hold a password, or an absolute path.
    is_local: bool

    def __str__(self) -> str:
        return redact(self.location)

    @property
    def has_credentials(self) -> bool:
        return without_credentials(self.location) != self.location

    @property
    def key(self) -> str:
        """A folder's name, which the usual spellings of one repository share."""
        name = without_credentials(self.location).rstrip("/")
        name = name if self.is_local else name.removesuffix(".git")
        return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def choose_remote(repo: str | None) -> Remote:
    """Take `repo`, else CRAWLER_PYTORCH_REPO, else PyTorch's own repository."""
    if repo is None:
        repo = os.environ.get("CRAWLER_PYTORCH_REPO", "").strip() or DEFAULT_REPOSITORY
    if not (repo := repo.strip()) or not repo.isprintable():
        raise InputError(f"{redact(repo)!r} is not the path or the URL of a repository")
    if repo.startswith("file://"):
        repo = unquote(urlsplit(repo).path)
    elif re.match(r"\w[\w+.-]*://|\w[\w.@-]+:", repo) and not os.path.exists(repo):
        return Remote(repo, is_local=False)  # The second form is ssh's `host:path`.
    return Remote(os.path.realpath(os.path.expanduser(repo)), is_local=True)
