import hashlib
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from crawler import CannotTellError, Catalog
from crawler.catalog import storage
from tests.support.wheels import nightly

ROOT = Path(__file__).parents[2]


def test_built_in_history():
    wheels = Catalog().query()
    assert len(wheels) == len({wheel.date for wheel in wheels}) == 434
    assert {(w.state, w.checked_at, w.python) for w in wheels} == {("unchecked", None, "cp39")}
    versions = {str(wheel.date): wheel.version for wheel in wheels}
    assert versions["2023-04-10"] == "2.1.0.dev20230410+cu118"
    assert versions["2024-03-17"] == "2.4.0.dev20240317+cu121"
    assert "2023-10-31" not in versions
    assert not Catalog().covers("2023-06-01")


def test_reading_creates_nothing(cli, tmp_path):
    cli("query --date 2023-06-01")
    assert list(tmp_path.iterdir()) == []


def test_the_default_path_follows_xdg(monkeypatch, tmp_path):
    monkeypatch.delenv("CRAWLER_DB")
    assert Catalog().path == str(tmp_path / "data/torch-nightlies/catalog.db")


def _another_programs(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE notes (text)")


def _newer(path):
    storage.prepare_for_writing(str(path))
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 999")


@pytest.mark.parametrize("command", ["query", "crawl", "status"])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("my notes\n" * 100), "not a catalog"),
        (lambda path: path.write_text("x"), "not a catalog"),
        (_another_programs, "another program's"),
        (_newer, "newer torch-nightlies"),
    ],
)
def test_a_file_that_is_not_ours_is_left_alone(cli, tmp_path, command, make, message):
    make(cli.db)
    before = cli.db.read_bytes()
    assert message in cli(command, code=2).err
    assert cli.db.read_bytes() == before
    assert list(tmp_path.iterdir()) == [cli.db]


def test_racing_first_runs_both_get_a_whole_catalog(cli):
    script = "import sys; from crawler.catalog.storage import *; prepare_for_writing(sys.argv[1])"
    racers = [subprocess.Popen([sys.executable, "-c", script, cli.db]) for _ in range(6)]
    assert [racer.wait() for racer in racers] == [0] * 6
    assert cli.sql("SELECT count(*) FROM wheels") == [(434,)]


@pytest.fixture
def add_migration(monkeypatch, tmp_path):
    def add(sql):
        (tmp_path / "9999.sql").write_text(sql)
        files = [*storage.migration_files(), str(tmp_path / "9999.sql")]
        monkeypatch.setattr(storage, "migration_files", lambda: files)

    return add


def test_an_older_catalog_is_read_as_it_is_and_upgraded_by_a_writer(cli, index, add_migration):
    index.add(nightly("2025-01-01"))
    cli("crawl --probe-budget 0")
    [(version,)], before = cli.sql("PRAGMA user_version"), cli.db.read_bytes()
    add_migration("CREATE TABLE later (x);\n")
    assert len(Catalog().query(date="2025-01-01")) == 1
    assert cli.db.read_bytes() == before
    cli("crawl --probe-budget 0")
    assert cli.sql("PRAGMA user_version") == [(version + 1,)]


def test_a_failed_migration_leaves_nothing_behind(cli, add_migration):
    storage.prepare_for_writing(str(cli.db))
    add_migration("DELETE FROM files;\nSELECT no_such_thing;\n")
    with pytest.raises(CannotTellError, match=r"migration 9999\.sql of torch-nightlies failed"):
        storage.prepare_for_writing(str(cli.db))
    assert cli.sql("SELECT count(*) FROM wheels") == [(434,)]


def test_lookups_work_from_a_read_only_folder(cli, index, tmp_path):
    index.add(nightly("2025-01-01"))
    folder = tmp_path / "shared ?#%"
    cli("crawl --probe-budget 0 --db", folder / "c.db")
    (folder / "c.db").chmod(0o444)
    folder.chmod(0o555)
    command = [sys.executable, "-m", "crawler.query", "--date", "20250101", "--db", folder / "c.db"]
    if os.geteuid() == 0:  # Root ignores permissions, unless it gives up the right to.
        if not shutil.which("setpriv"):
            pytest.skip("needs setpriv when run as root")
        command = ["setpriv", "--bounding-set=-dac_override", *command]
        assert subprocess.run([*command[:2], "touch", folder / "x"], capture_output=True).returncode
    done = subprocess.run(command, capture_output=True, text=True)
    folder.chmod(0o755)
    assert done.returncode == 0, done.stderr
    assert "2.9.0.dev20250101" in done.stdout


def test_released_migrations_are_never_edited():
    """Catalogs in use were made by exactly these. Change the format in a new file instead."""
    released = {
        "0001_catalog.sql": "0e7152a499655095",
        "0002_builtin_history.sql": "7b7cbff27cf91a39",
    }
    folder = ROOT / "migrations"
    assert {
        n: hashlib.sha256((folder / n).read_text().encode()).hexdigest()[:16] for n in released
    } == released
