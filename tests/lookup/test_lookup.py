import csv
import io
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from crawler import Catalog, Wheel
from tests.support.days import ago
from tests.support.generated import populate
from tests.support.wheels import nightly

ROOT = Path(__file__).parents[2]
CRAWL = "crawl --probe-budget 0 --no-metadata"
FIELDS = "package version date variant cuda python abi platform filename url state checked_at"


@pytest.fixture
def crawled(cli, index):
    index.add(*(nightly(ago(n)) for n in (2, 4, 5)), nightly(ago(2), "torchvision"))
    cli(CRAWL)


def bare_python(*arguments):
    """With no site-packages, as in a checkout with no environment."""
    command = [sys.executable, "-S", "-m", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_the_plain_lookup_needs_no_environment_and_no_crawl():
    done = bare_python("crawler.query", "--date", "2023-06-01", "--cuda", "12.1")
    assert done.returncode == 0
    assert "2.1.0.dev20230601%2Bcu121-cp39-cp39-linux_x86_64.whl" in done.stdout
    assert "No crawl has run" in done.stderr
    assert "may be dead" in done.stderr


def test_a_missing_dependency_is_one_line():
    done = bare_python("crawler", "crawl")
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert "make setup" in line


@pytest.mark.usefixtures("crawled")
def test_json_csv_the_view_and_the_library_agree(cli):
    line = f"query --date {ago(2)} --package torch --format"
    [record] = cli(f"{line} json").json
    assert record.pop("channel") == "nightly"
    assert list(record) == FIELDS.split() == list(Wheel._fields)
    assert list(csv.DictReader(io.StringIO(cli(f"{line} csv").out))) == [record]
    assert cli.sql("SELECT * FROM wheels WHERE url = ?", record["url"]) == [tuple(record.values())]
    assert cli(f"{line} urls").out == f"{record['url']}\n"
    [wheel] = Catalog(cli.db).query(date=ago(2), package="Torch")
    assert (wheel.url, wheel.date) == (record["url"], ago(2))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--python 3.13", "a c d"),
        ("--python 3.13t", "b d"),
        ("--python 3.8 --python 3.13t", "b d"),
        ("--platform windows", "b d"),
        ("--platform manylinux_2_17_x86_64", "c d"),
        ("--variant cpu", "c d"),
        ("--package A,b --cuda 130", "a b"),
    ],
)
def test_selectors(cli, index, options, expected):
    index.add(
        nightly(ago(1), "a", tags="cp313-cp313-manylinux_2_28_x86_64"),
        nightly(ago(1), "b", tags="cp313-cp313t-win_amd64"),
        nightly(ago(1), "c", variant="cpu", tags="cp39-abi3-linux_x86_64"),
        f"d-1.dev{ago(1):%Y%m%d}-py3-none-any.whl",
    )
    cli(CRAWL)
    found = cli(f"query --last 1 --format json {options}").json
    assert [wheel["package"] for wheel in found] == expected.split()


@pytest.mark.usefixtures("crawled")
def test_none_built_is_told_from_not_covered(cli):
    built = cli(f"query --date {ago(3)} --format json", code=1)
    assert built.json == []
    assert "None built" in built.err
    assert f"{ago(4)} and {ago(2)}" in built.err
    unknown = cli(f"query --date {ago(9)} --cuda 13.0", code=3).err
    assert f"probe --date {ago(9)} --variant cu130" in unknown
    cli("query --date today", code=3)
    cli(f"query --date {ago(4)} --package torchvision", code=3)


@pytest.mark.usefixtures("crawled")
def test_latest_comes_with_its_age(cli):
    assert f"{ago(2)}: 2 days old" in cli("query --latest --package torch").err


@pytest.mark.usefixtures("crawled")
@pytest.mark.parametrize(
    ("typo", "meant"), [("--package torchvison", "torchvision"), ("--variant cpuu", "cpu")]
)
def test_typos_get_a_suggestion(cli, typo, meant):
    assert f"Did you mean {meant}" in cli(f"query {typo}", code=2).err


@pytest.mark.usefixtures("crawled")
def test_urls_leave_out_gone_wheels_unless_asked(cli):
    cli("crawl --probe-budget 500")
    line = "query --date 2023-06-01"
    assert "gone" in cli(line).out
    assert cli(f"{line} --format urls", code=1).out == ""
    assert "dev20230601" in cli(f"{line} --format urls --state gone").out


def test_a_whole_day_fits_a_screen(cli, index):
    populate(index, ago(1), 1)
    del index.files[nightly(ago(1), tags="cp312-cp312-win_amd64")]
    cli(CRAWL)
    lines = [" ".join(line.split()) for line in cli("query --last 1").out.splitlines()]
    assert len(lines) == 12
    build = f"torch 2.9.0.dev{ago(1):%Y%m%d}+cu130 cu130 listed"
    assert f"{build} 3.10-3.14 linux_aarch64/x86_64" in lines
    assert f"{build} 3.10-3.11 3.13-3.14 win_amd64" in lines


def test_a_closed_pipe_ends_quietly(cli):
    with cli.start("query --format json") as process:
        process.stdout.close()
        assert process.stderr.read() == ""
        assert process.wait() == 0


def test_status_and_max_age(cli, index):
    assert "no crawl has succeeded" in cli("status --max-age 12h", code=3).err
    index.add(nightly(ago(1)), nightly(ago(5)))
    cli(CRAWL)
    status = cli("status --max-age 12h --format json").json
    assert status["states"] == {"listed": 2, "unlisted": 0, "unchecked": 434, "gone": 0}
    assert [(c["from"], c["to"]) for c in status["coverage"]] == [(str(ago(5)), str(ago(3)))]
    cli.sql("UPDATE crawls SET finished_at = finished_at - 13 * 3600000")
    index.pages["torch/"] = ""
    cli(CRAWL, code=3)
    assert "1 failure" in cli("status --max-age 12h", code=3).out
    cli("status --max-age 1d")


def test_progress_shows_on_a_terminal_only(cli, index, monkeypatch):
    index.add(nightly(ago(1)))
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    cli.start(CRAWL, stderr=theirs).communicate()
    shown = os.read(ours, 2**16).decode()
    os.close(ours)
    os.close(theirs)
    assert "\x1b[" in shown
    assert "1 new wheel" in shown
    assert "\x1b" not in cli(CRAWL).err


def test_outside_text_cannot_steer_the_terminal(cli):
    assert "\x1b" not in cli("import", "\x1b[2Jfile", code=2).err
