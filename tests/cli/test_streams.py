"""Closed, full and odd streams and files give the usual result, or a clear message."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from crawler.cli.main import main

PAGE = "calendar torch --last 1 --html"


def shell(line, **options):
    script = f"set -o pipefail; {shlex.quote(sys.executable)} -m crawler {line}"
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("status --max-age 1h > >(exit)", 3, "Stale"),
        ("query --date 2020-01-01 --format json | true", 3, "Cannot tell"),
        ("query --date 2020-01-01 2>/dev/full", 3, ""),
        ("query --date 2023-06-01 2>/dev/full", 0, ""),
        ("query >&-", 3, "standard output"),
        ("query >/dev/full", 3, "No space"),
        ("import - <&-", 2, "cannot read -"),
    ],
)
def test_the_exit_code_survives(line, code, said):
    done = shell(line)
    assert (done.returncode, said in done.stderr, "Traceback" in done.stderr) == (code, True, False)


def test_without_stderr_no_prose_gets_into_the_json():
    assert len(json.loads(shell("query --date 2023-06-01 --format json 2>&-").stdout)) == 1


def test_streamed_json_is_as_the_standard_library_writes_it(cli):
    for days in ("--to 2023-01-20", "--date 2020-01-01"):
        result = cli(f"query {days} --format json", code=None)
        assert result.out == json.dumps(result.json, indent=2) + "\n"


def test_a_terminal_with_no_width(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "0")
    assert "cu121" in cli("calendar torch --python 3.9 --platform linux").out


@pytest.mark.parametrize("error", [MemoryError(), KeyError("x")])
def test_no_crash_says_no(monkeypatch, error):
    def crash(*_, **__):
        raise error

    monkeypatch.setattr("crawler.commands.query.look_up", crash)
    assert main(["query"]) == 3


def test_a_link_is_followed_and_the_mode_kept(cli, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    cli(f"{PAGE} link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text().startswith("<!DOCTYPE")
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_a_stream_is_written_to(tmp_path):
    os.mkfifo("fifo")
    assert shell(f"{PAGE} fifo & cat fifo; wait").stdout.startswith("<!DOCTYPE")
    assert (tmp_path / "fifo").is_fifo()
    (tmp_path / "log").write_text("first\n")
    shell(f"{PAGE} /dev/stdout >> log")
    assert (tmp_path / "log").read_text().startswith("first\n<!DOCTYPE")


def unprivileged(line):
    """Root ignores permissions, unless it gives up the right to."""
    command = [sys.executable, "-m", "crawler", *line.split()]
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("needs setpriv when run as root")
        command = ["setpriv", "--bounding-set=-dac_override,-dac_read_search,-fowner", *command]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_folder_that_cannot_be_read(tmp_path):
    (tmp_path / "locked").mkdir(0)
    done = unprivileged("query --db locked/c.db")
    (tmp_path / "locked").chmod(0o700)
    assert (done.returncode, "Permission denied" in done.stderr) == (3, True)


def test_a_killed_writers_journal_that_a_reader_cannot_undo(cli):
    cli("crawl", code=3)
    killed = f"""import os, sqlite3
db = sqlite3.connect({str(cli.db)!r})
db.execute("PRAGMA cache_size = 1")
db.execute("UPDATE releases SET version = version || zeroblob(500)")
os._exit(0)"""
    subprocess.run([sys.executable, "-c", killed], check=True)
    cli.db.chmod(0o444)
    assert "torch-nightlies status" in unprivileged("query").stderr
    cli.db.chmod(0o644)
    cli("status --check")


def test_any_user_who_may_write_can_take_the_lock(cli):
    cli("crawl", code=3)
    assert Path(f"{cli.db}.lock").stat().st_mode & 0o666 == 0o666
