"""Replaying recordings of the real index, which are kept outside the project."""

import json
import lzma
import os
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from crawler.model.names import parse_wheel_path
from crawler.model.packages import CORE_PACKAGES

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


def recorded_nightlies(first, last):
    """Every dated wheel that was listed for those days."""
    with lzma.open(FOLDER / "recorded/history.txt.xz", "rt") as lines:
        paths = filter(None, (parse_wheel_path(unquote(line.strip())) for line in lines))
        return {wheel for wheel in paths if first <= str(wheel.date) <= last}


def recorded_history(first, last):
    """The paths of those of torch, torchvision and torchaudio."""
    return {str(w) for w in recorded_nightlies(first, last) if w.package in CORE_PACKAGES}
