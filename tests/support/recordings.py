"""Replaying recordings of the real index, which are kept outside the project."""

import json
import os
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

FOLDER = (
    Path(os.environ["CRAWLER_RECORDINGS"]).absolute()
    if os.environ.get("CRAWLER_RECORDINGS")
    else None
)


@contextmanager
def serving(*command):
    """Run a server that prints its URL first."""
    with subprocess.Popen(
        [sys.executable, *map(str, command)], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def replay(day, *options):
    return serving(FOLDER / "replay.py", day, *options)


def stats(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url.replace("/whl/nightly/", "/_stats")) as answer:
        return json.load(answer)
