"""Run every benchmark, or those named: crawl, probe, find, lookup, resolve, scale, page."""

import json
import os
import platform
import statistics
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

from benchmarks import large_catalog
from benchmarks.installing import cached_run, download, serve
from benchmarks.measure import CRAWLER, medians, run, with_memory
from benchmarks.report import BASELINE, PAGES_ONLY, column, generated, listing, report
from crawler.model.names import local_version, parse_wheel_path
from crawler.model.packages import CORE_PACKAGES
from crawler.model.variants import variant_of
from tests.support.recordings import FOLDER, recorded_history, recorded_nightlies, replay

PIP = (sys.executable, "-m", "pip")
SEARCHES = (  # The recording that a new catalog reads, and the days that it probes.
    ("2025-12-25", "2025-07-01", "2025-10-19"),
    ("2025-12-25", "2025-08-01", "2025-08-31"),
    ("2026-05-19", "2025-10-20", "2025-12-24"),
    ("2026-05-19", "2025-11-01", "2025-11-30"),
)


def report_size(work, db):
    [wheels] = column(db, "SELECT count(*) FROM files")
    size = db.stat().st_size / wheels
    report(work, f"{size:.0f} bytes a wheel, for {wheels:,} wheels (at most 150)", size <= 150)


def crawl(folder):
    with listing() as url:
        dbs = [folder / f"{n}.db" for n in range(6)]  # The first warms the server.
        runs = [with_memory(*CRAWLER, *PAGES_ONLY, "--index-url", url, "--db", db) for db in dbs]
        pages = [url + path for path in column(dbs[0], "SELECT path FROM pages")]
        theirs = run(*BASELINE, "read_pages", stdin="\n".join(pages)).seconds
        _, memory = with_memory(*CRAWLER, "crawl", "--index-url", url, "--db", folder / "all.db")
    ours = statistics.median(seconds for seconds, _ in runs[1:])
    figures = (
        f"{ours:.2f} s beside {theirs:.1f} s for {len(pages)} pages: {theirs / ours:.1f} times"
    )
    report("First crawl", f"{figures} faster (6 or more)", theirs / ours >= 6)
    report("Memory, with sidecars and probes", f"{memory:.0f} MB (under 200)", memory < 200)
    report_size("Size after a first crawl", dbs[0])


def probe(folder):
    server = generated("--delay-ms", 30, "--days", 170)
    days = ("--from", "2025-12-01", "--to", "2026-03-19")
    if FOLDER:
        server = replay("2025-12-25", "--history", "--delay-ms", 30)
        days = ("--from", "2025-07-01", "--to", "2025-10-19")
    with server as url:
        where = ("--index-url", url, "--db", folder / "probe.db")
        run(*CRAWLER, *PAGES_ONLY, *where)
        options = ("--concurrency", 32, "--budget", 100_000, "--format", "json")
        seconds, out = run(*CRAWLER, "probe", *days, *where, *options)
        sent = json.loads(out)["probes"]
        urls = column(where[-1], "SELECT url FROM wheels WHERE state = 'unlisted'")
        urls = (urls + [url.replace("dev2", "dev1") for url in urls])[:sent]
        bare = len(urls) / run(*BASELINE, "head_at_once", stdin="\n".join(urls)).seconds
        in_turn = 200 / run(*BASELINE, "head_in_turn", stdin="\n".join(urls[:200])).seconds
    rate = sent / seconds
    figures = f"{rate:.0f} a second beside {bare:.0f} bare and {in_turn:.0f} in turn"
    report("Probing", f"{figures}: {rate / bare:.0%} of bare (85% or more)", rate / bare >= 0.85)


def find(folder):
    if not FOLDER:
        report("Finding", "not measured, since it needs real history")
    for number, (day, first, last) in enumerate(SEARCHES if FOLDER else ()):
        db = folder / f"{number}.db"
        with replay(day, "--history") as url:
            options = ("--budget", 100_000, "--format", "json", "--index-url", url, "--db", db)
            out = run(*CRAWLER, "probe", "--from", first, "--to", last, *options).out
        paths = "SELECT path FROM wheel_details WHERE state = '{}'"
        listed, found = (set(column(db, paths.format(state))) for state in ("listed", "unlisted"))
        hidden = recorded_history(first, last) - listed
        share, cost = len(found & hidden) / len(hidden), json.loads(out)["probes"] / len(found)
        figures = f"{share:.2%} of {len(hidden):,} (99.9% or more), {len(found - hidden)} false"
        met = share >= 0.999 and cost <= 1.35 and found <= hidden
        report(f"Finding {first} to {last}", f"{figures}, {cost:.3f} probes each (1.35)", met)


def find_others(folder):
    """A month of every other dated package. Names with a build number never seen do not count."""
    if not FOLDER:
        return
    db, days = folder / "others.db", ("2025-08-01", "2025-08-31")
    with replay("2025-12-25", "--history") as url:
        run(*CRAWLER, *PAGES_ONLY, "--index-url", url, "--db", db)
        listed = set(map(parse_wheel_path, column(db, "SELECT path FROM wheel_details")))
        known_locals = {(wheel.package, local_version(wheel.version)) for wheel in listed}
        hidden = {
            wheel
            for wheel in recorded_nightlies(*days) - listed
            if wheel.package not in CORE_PACKAGES
            and (
                local_version(wheel.version) in ("", variant_of(wheel.folder))
                or (wheel.package, local_version(wheel.version)) in known_locals
            )
        }
        packages = ",".join(sorted({wheel.package for wheel in hidden}))
        options = ("--package", packages, "--budget", 100_000, "--format", "json", "--db", db)
        out = run(*CRAWLER, "probe", "--from", days[0], "--to", days[1], *options).out
    found = hidden & set(map(parse_wheel_path, column(db, "SELECT path FROM wheel_details")))
    share, cost = len(found) / len(hidden), json.loads(out)["probes"] / len(found)
    figures = f"{share:.2%} of {len(hidden):,} (99% or more), {cost:.2f} probes each"
    report("Finding the other packages, August 2025", figures, share >= 0.99)


def lookup(folder):
    db = folder / "large.db"
    large_catalog.build(db)
    query = (sys.executable, "-m", "crawler.query", "--date", "2025-06-01", "--package", "torch")
    ours, bare = medians(40, (*query, "--db", db), (sys.executable, "-c", "pass"))
    with listing() as url:
        versions = (*PIP, "index", "versions", "torch", "--pre", "--no-cache-dir")
        [pip] = medians(3, (*versions, "--index-url", url))
    figures = (
        f"{ours * 1000:.0f} ms beside {bare * 1000:.0f} ms bare and {pip * 1000:.0f} ms for pip"
    )
    report("Lookup", f"{figures}: {ours / bare:.1f} times bare (at most 4)", ours / bare <= 4)
    report_size("Size of a large catalog", db)


def resolve(folder):
    db = folder / "resolve.db"
    # The generated CUDA torch pins an NCCL that is not there.
    variant = "cu130" if FOLDER else "cpu"
    command = (*CRAWLER, "resolve", "--db", db, "--variant", variant)
    one_day = (*command, "--date", "2026-04-13")
    with listing() as url:
        run(*CRAWLER, "crawl", "--probe-budget", 0, "--index-url", url, "--db", db)
        found = json.loads(run(*one_day, "--format", "json").out)
        pins = folder / "pins.txt"
        pins.write_text("".join(f"{w['package']}=={w['version']}\n" for w in found["wheels"][:3]))
        source = ("--index-url", f"{url}{variant}")
        uv = (find_uv_bin(), "pip", "compile", "--no-cache", "--pre", "-p", sys.executable)
        pip = (*PIP, "install", "--dry-run", "--no-cache-dir", "--pre")
        days = (*command, "--from", "2026-03-20", "--to", "2026-05-18", "--output-dir", folder)
        one, sixty, by_uv, by_pip = medians(
            7, one_day, days, (*uv, *source, pins), (*pip, *source, "-r", pins)
        )
    figures = f"{one * 1000:.0f} ms beside {by_uv * 1000:.0f} ms for uv and {by_pip * 1000:.0f} ms"
    report("Resolving a day", f"{figures} for pip (faster than both)", one < min(by_uv, by_pip))
    report("Resolving 60 days", f"{sixty / one:.1f} times one day (at most 3)", sixty / one <= 3)


def scale(folder):
    results = []
    for days in (60, 600):
        with generated("--delay-ms", 30, "--days", days, "--listed", days) as url:
            for db in (folder / f"warm{days}.db", folder / f"{days}.db"):
                result = with_memory(*CRAWLER, *PAGES_ONLY, "--index-url", url, "--db", db)
        results.append((*result, *column(db, "SELECT count(*) FROM listings")))
    (usual, _, few), (large, memory, many) = results
    figures = f"{large:.1f} s for {many:,} wheels beside {usual:.1f} s for {few:,}"
    figures += f": {large / usual:.1f} times (at most 12), in {memory:.0f} MB (under 300)"
    report("Ten times the size, generated", figures, large / usual <= 12 and memory < 300)


def page(folder):
    db, file = folder / "year.db", folder / "year.html"
    with generated("--days", 365, "--listed", 365) as url:
        run(*CRAWLER, "crawl", "--probe-budget", 0, "--index-url", url, "--db", db)
    seconds = run(*CRAWLER, "calendar", "--html", file, "--db", db).seconds
    [wheels] = column(db, "SELECT count(*) FROM wheels WHERE package LIKE 'torch%'")
    size = file.stat().st_size / 1e6
    figures = f"{size:.2f} MB for {wheels:,} wheels (under 5), in {seconds:.0f} s"
    report("A year's calendar page, generated", figures, size < 5)


BENCHMARKS = {
    job.__name__: job
    for job in (
        crawl,
        probe,
        find,
        find_others,
        lookup,
        resolve,
        scale,
        page,
        cached_run,
        download,
        serve,
    )
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(BENCHMARKS):
        sys.exit(__doc__)
    source = "recordings of the real index" if FOLDER else "a generated index, not on recordings"
    print(f"On {source}; Python {platform.python_version()}, {os.cpu_count()} cores.")
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as scratch:
            BENCHMARKS[name](Path(scratch))
