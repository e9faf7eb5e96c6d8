"""The console script, from outside the checkout. CRAWLER_PROGRAM names another install of it."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.days import ago
from tests.support.wheels import nightly

PROGRAM = os.environ.get("CRAWLER_PROGRAM") or Path(sys.executable).with_name("torch-nightlies")


def test_it_ships_its_migrations_and_its_page(index, tmp_path):
    def run(line):
        return subprocess.check_output([PROGRAM, *line.split()], cwd=tmp_path, text=True)

    index.add(nightly(ago(1)))
    run("crawl --probe-budget 10")
    assert run("query --last 1 --format urls") == f"{index.url_of(nightly(ago(1)))}\n"
    run("calendar torch --html page.html")
    assert "addEventListener" in (tmp_path / "page.html").read_text()
    pin = f"torch==2.9.0.dev{ago(2):%Y%m%d}+cpu"
    index.add(nightly(ago(2), variant="cpu", tags="py3-none-any"))
    assert run(f"run {pin} -- python -m pip list --format freeze").endswith(f"{pin}\n")
