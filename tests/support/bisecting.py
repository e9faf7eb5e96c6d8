"""Nightlies that tell their day, and a command that fails from a given one."""

import time
from pathlib import Path

from crawler.commands.bisect.good_or_bad import CONFIRMATIONS
from tests.support.days import ago
from tests.support.wheels import nightly

TAGS = "py3-none-any"
# It fails from the day in its first argument, and hangs, with a child, on the day in its second.
CHECK = """
import os, subprocess, sys, time, torch
day = torch.__version__.partition("dev")[2][:8]
print("checking", day)
with open("runs", "a") as runs:
    print(day, os.environ["TORCHINDUCTOR_CACHE_DIR"], file=runs)
if day in sys.argv[2:] and not os.path.exists("child"):
    child = subprocess.Popen(["sleep", "60"])
    with open("child.tmp", "w") as note:
        print(child.pid, file=note)
    os.rename("child.tmp", "child")
    time.sleep(60)
sys.exit(day >= sys.argv[1])
"""


def torch(back):
    return nightly(ago(back), variant="cpu", tags=TAGS)


def stamp(back):
    return f"{ago(back):%Y%m%d}"


def line(good, bad, options=""):
    return f"bisect --good {ago(good)} --bad {ago(bad)} --variant cpu --work-dir work {options}"


def ends(report):
    return report["last_good"], report["first_bad"], report["skipped"]


def runs():
    return [row.split()[0] for row in Path("runs").read_text().splitlines()]


def confirming(*backs):
    return [stamp(back) for back in backs for _ in range(CONFIRMATIONS)]


def eventually(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


def child_has_ended(note="child"):
    try:
        return Path(f"/proc/{int(Path(note).read_text())}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True
