"""Replaying recordings of the real index, which are kept outside the project."""

import json
import lzma
import os
import re
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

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


def recorded_history(first, last):
    """The paths of every torch, torchvision and torchaudio wheel that was listed for those days."""
    with lzma.open(FOLDER / "recorded/history.txt.xz", "rt") as lines:
        existing = {unquote(line.strip()) for line in lines}
    dated = (re.search(r"/torch(?:vision|audio)?-[\d.]+dev(\d{8})", path) for path in existing)
    first, last = (day.replace("-", "") for day in (first, last))
    return {match.string for match in dated if match and first <= match[1] <= last}
