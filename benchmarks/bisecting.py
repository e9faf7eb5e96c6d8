"""Benchmarks of bisecting."""

import os
import random
import statistics
import time
import zipfile
from pathlib import Path

from benchmarks.report import report
from crawler.model.metadata import is_metadata, parse_metadata
from crawler.repository.source import open_source
from tests.support.mixing import commit_trees, mixing_testbed
from tests.support.standin import StandIn

COMMITS, FILES_A_COMMIT, MOVES = 40, 5, 7
# It fails unless torch is that of the commit whose number is in the file.
CHECK = "import sys, torch; sys.exit(getattr(torch, 'commit', 0) != int(open(sys.argv[1]).read()))"


def overlay(folder):
    """Move a real environment among a day's commits, which edit the wheel's own modules."""
    if not (given := os.environ.get("CRAWLER_TORCH_WHEEL")):
        report("Moving to another commit", "not measured: set CRAWLER_TORCH_WHEEL to a CPU wheel")
        return
    os.environ["XDG_CACHE_HOME"] = str(folder)
    wheel, chance = Path(given), random.Random(0)
    commits = commit_trees(folder / "pytorch", _trees(wheel, chance))
    release = wheel.name.split("-")[1].partition("+")[0]
    command = ["python", "-W", "ignore", "-c", CHECK, str(folder / "expected")]
    with StandIn() as index:
        with zipfile.ZipFile(wheel) as archive:
            [metadata] = filter(is_metadata, archive.namelist())
            requires = parse_metadata(archive.read(metadata), "torch").requires
        index.add(f"stable/cpu/{wheel.name}", requires=requires, content=wheel.read_bytes())
        where = {"db": str(folder / "catalog.db"), "url": index.url}
        testbed, state = mixing_testbed(folder / "work", folder / "pytorch", command, **where)
        testbed.built_commit(release)
    state.commits[release] = commits[0]  # It has the wheel's Python, under another hash.
    testbed.fetch(open_source(str(folder / "pytorch")).commits_between(commits[0], commits[-1]))
    seconds = []
    for place in chance.sample(range(len(commits)), MOVES + 1):
        (folder / "expected").write_text(str(place))
        start = time.perf_counter()
        with testbed.prepare(testbed.mix(release, commits[place])) as run_once:
            seconds.append(time.perf_counter() - start)
            assert run_once().code == 0
    first, *moves = seconds
    figures = f"{statistics.median(moves):.2f} s, and {max(moves):.2f} s at most (under 1)"
    report("Moving to another commit", f"{figures}; {first:.1f} s for the first", max(moves) < 1)


def _trees(wheel, chance):
    with zipfile.ZipFile(wheel) as archive:
        tree = {name: archive.read(name) for name in archive.namelist() if name.endswith(".py")}
    yield tree
    modules = sorted(name for name in tree if name.startswith("torch/"))
    for number in range(1, COMMITS + 1):
        edited = ["torch/__init__.py", *chance.sample(modules, FILES_A_COMMIT - 1)]
        tree = tree | {name: tree[name] + b"\ncommit = %d\n" % number for name in edited}
        yield tree
