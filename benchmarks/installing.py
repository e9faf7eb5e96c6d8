"""Benchmarks of running, downloading and serving wheels."""

import datetime as dt
import os
import random
import shutil
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

from uv import find_uv_bin

from benchmarks.measure import CRAWLER, medians, run, with_memory
from benchmarks.report import BASELINE, PAGES_ONLY, column, generated, listing, report
from benchmarks.server import LAST_DAY
from crawler.model.packages import CORE_PACKAGES
from tests.support.recordings import serving

PIP_INSTALL = (sys.executable, "-m", "pip", "install", "--no-cache-dir")
UV_INSTALL = (find_uv_bin(), "pip", "install", "--no-cache", "-p", sys.executable)


def cached_run(folder):
    os.environ["XDG_CACHE_HOME"] = str(folder)
    bare = ("python", "-c", "pass")
    with listing() as url:
        where = ("--db", folder / "run.db", "--index-url", url)
        pin = run(
            *CRAWLER,
            *["resolve", "torch", "2026-04-13", "--variant", "cpu", "--format", "pins", "--online"],
            *where,
        )
        *_, pin = pin.out.split()
        (folder / "report.txt").write_text(f"PyTorch version: {pin.removeprefix('torch==')}+cpu\n")
        commands = [
            (*CRAWLER, "run", *what, *where, "--", *bare)
            for what in ((f"{pin}+cpu",), ("-r", folder / "report.txt"))
        ]
        for command in commands:
            run(*command)
    *ours, python = medians(30, *commands, (sys.executable, "-c", "pass"))
    for name, seconds in zip(("a pin", "a report"), ours, strict=True):
        ratio = (seconds - python) / python
        figures = f"{seconds * 1000:.0f} ms beside {python * 1000:.0f} ms bare"
        report(
            f"A cached run of {name}",
            f"{figures}: it adds {ratio:.1f} times (at most 8)",
            ratio <= 8,
        )


def download(folder):
    db, ours, bare = folder / "download.db", [], []
    with serving("-m", "benchmarks.large_wheels", folder) as url:
        run(*CRAWLER, "crawl", "--probe-budget", 0, "--index-url", url, "--db", db)
        urls = column(db, "SELECT url FROM wheels WHERE state = 'listed'")
        command = (*CRAWLER, "download", LAST_DAY, "--variant", "cpu", "--db", db)
        for _ in range(3):
            ours.append(with_memory(*command, "--wheelhouse", folder / "kept"))
            size = sum(file.stat().st_size for file in (folder / "kept").rglob("*.whl"))
            shutil.rmtree(folder / "kept")
            bare.append(run(*BASELINE, "download", stdin="\n".join(urls)).seconds)
    seconds, memory = sorted(ours)[1]
    share = statistics.median(bare) / seconds
    figures = f"{size / 1e9:.1f} GB in {seconds:.1f} s and {memory:.0f} MB (under 150)"
    report(
        "Downloading",
        f"{figures}: {share:.0%} of bare (85% or more)",
        share >= 0.85 and memory < 150,
    )


def serve(folder):
    """The catalog has a year, and the index that it links to lists the last 60 days of it."""
    db, day = folder / "year.db", "2026-04-13"
    with generated("--delay-ms", 30, "--days", 365, "--listed", 365, "--then-listed", 60) as url:
        run(*CRAWLER, *PAGES_ONLY, "--index-url", url, "--db", db)
        build_opener(ProxyHandler({})).open(f"{url}forget").close()
        with serving("-m", "crawler", "serve", "--port", 0, "--db", db) as base:
            for name, installer in (("pip", PIP_INSTALL), ("uv", UV_INSTALL)):
                install = (*installer, "--dry-run", "--pre", "torch", "torchvision", "--index-url")
                ours, theirs = medians(
                    7, (*install, f"{base}/{day}/cpu/"), (*install, f"{url}cpu/")
                )
                figures = f"{ours * 1000:.0f} ms beside {theirs * 1000:.0f} ms from the index"
                report(f"A dated install with {name}", f"{figures} (no longer)", ours <= theirs)
            _crowd(base, (*CRAWLER, "crawl", "--db", db))


def _crowd(base, crawl):
    def ask(client):
        chance, statuses = random.Random(client), []
        while not writer.done():
            day = LAST_DAY - dt.timedelta(chance.randrange(5, 300))
            with closing(HTTPConnection(urlsplit(base).netloc)) as connection:
                connection.request("GET", f"/{day}/cu130/{chance.choice(CORE_PACKAGES)}/")
                statuses.append(connection.getresponse().status)
        return statuses

    with ThreadPoolExecutor(33) as threads:
        writer = threads.submit(run, *crawl)
        statuses = [status for some in threads.map(ask, range(32)) for status in some]
    errors = sum(status != 200 for status in statuses)
    figures = f"{errors} errors in {len(statuses):,} pages, over {writer.result().seconds:.0f} s"
    report("32 clients while a crawl writes", f"{figures} (none)", not errors)
