"""What the benchmarks share: their servers, and their one line of output each."""

import sqlite3
import sys
from contextlib import closing

from tests.support.recordings import FOLDER, replay, serving

BASELINE = (sys.executable, "-m", "benchmarks.baselines")
PAGES_ONLY = ("crawl", "--no-metadata", "--probe-budget", 0)


def report(work, figures, met=None):
    print(f"{ {True: 'met', False: 'MISSED', None: ''}[met]:<7}{work}: {figures}", flush=True)


def generated(*options):
    return serving("-m", "benchmarks.server", *options)


def listing():
    return replay("2026-05-19", "--delay-ms", 30) if FOLDER else generated("--delay-ms", 30)


def column(db, sql):
    with closing(sqlite3.connect(db)) as connection:
        return [row[0] for row in connection.execute(sql)]


def report_size(work, db):
    [wheels] = column(db, "SELECT count(*) FROM files")
    size = db.stat().st_size / wheels
    report(work, f"{size:.0f} bytes a wheel, for {wheels:,} wheels (at most 150)", size <= 150)
