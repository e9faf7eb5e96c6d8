"""Benchmarks of running, downloading and serving wheels."""

import os
import sys

from benchmarks.measure import CRAWLER, medians, run
from benchmarks.report import listing, report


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
