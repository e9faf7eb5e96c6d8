"""Nothing that we write or import can damage the catalog unnoticed."""

import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from crawler.catalog.integrity import find_damage
from crawler.catalog.reader import Reader
from crawler.catalog.storage import upgrade
from tests.support.days import ago
from tests.support.disk import full_at
from tests.support.wheels import nightly

CRAWL = "crawl --probe-budget 0"
PATHS = [
    nightly(ago(back), variant=variant) for back in range(1, 150) for variant in ("cpu", "cu130")
]


@pytest.fixture(autouse=True)
def crawled(cli, index):
    index.add(*PATHS, requires=["numpy"])
    cli(CRAWL)


def overwrite_leaf(cli, name, change):
    """Change the last leaf page of a table or an index."""
    [(page, size)] = cli.sql(
        "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?", name
    )
    data = bytearray(cli.db.read_bytes())
    while data[(start := (page - 1) * size)] in (2, 5):
        page = int.from_bytes(data[start + 8 : start + 12])
    data[start : start + size] = change(data[start : start + size])
    cli.db.write_bytes(data)


def flip_a_bit(page):
    page[page.rindex(b"torch") + 1] ^= 1
    return page


DAMAGE = {
    "releases zeroed": lambda cli: overwrite_leaf(cli, "releases", lambda page: bytes(len(page))),
    "metadata zeroed": lambda cli: overwrite_leaf(cli, "metadata", lambda page: bytes(len(page))),
    "index flipped": lambda cli: overwrite_leaf(cli, "releases_by_package", flip_a_bit),
    "date garbled": lambda cli: cli.sql("UPDATE coverage SET last_day = '2026-1x-01'"),
    "version garbled": lambda cli: cli.sql("UPDATE releases SET version = '2..x' WHERE id = 1"),
    "etag": lambda cli: cli.sql("UPDATE pages SET etag = 'a' || char(10) || 'b'"),
    "view replaced": lambda cli: (
        cli.sql("DROP VIEW wheels"),
        cli.sql("CREATE VIEW wheels AS SELECT 1"),
    ),
}


def test_a_sound_catalog_passes(cli):
    cli("crawl")
    assert "no damage" in cli("status --check").err


@pytest.mark.parametrize("damage", DAMAGE)
def test_it_is_noticed_and_the_rest_can_be_saved(cli, damage):
    DAMAGE[damage](cli)
    before = cli.db.read_bytes()
    for command in ("status --check", CRAWL, f"import {cli.db} --db other.db"):
        advice = cli(command, code=2).err.rpartition("torch-nightlies ")[2]
    assert cli.db.read_bytes() == before
    assert not Path("other.db").exists()
    cli(advice)
    cli("status --check --db NEW.db")
    assert set(cli.states("NEW.db")) == set(PATHS)


def test_a_garbled_date_gives_a_lookup_no_traceback(cli):
    DAMAGE["date garbled"](cli)
    assert "is damaged" in cli(f"query --date {ago(5)}", code=2).err


def test_an_impossible_time_is_not_imported_and_a_crawl_mends_our_own(cli):
    cli.sql("UPDATE files SET last_seen = last_seen * 1000")
    assert "cannot be right" in cli(f"import {cli.db} --db other.db", code=2).err
    cli(f"{CRAWL} --package torch --variant cpu")
    cli("status --check")


def test_no_room_for_the_copy_is_not_called_damage(cli):
    with cli.start(f"import {cli.db} --db other.db", preexec_fn=full_at(20_000)) as process:
        message = process.communicate()[1]
    assert (process.returncode, "TMPDIR" in message, "damaged" in message) == (3, True, False)


@pytest.mark.parametrize("target", ["catalog.db", "link.db", "backup.db", "catalog.db-journal"])
def test_no_option_writes_over_a_catalog(cli, tmp_path, target):
    (tmp_path / "link.db").symlink_to(cli.db)
    before = Path(shutil.copy(cli.db, "backup.db")).read_bytes()
    assert "is a catalog" in cli(f"calendar --last 2 --html {target}", code=2).err
    assert cli.db.read_bytes() == Path("backup.db").read_bytes() == before


def test_an_upgrade_in_the_middle_of_a_check_is_not_damage():
    with closing(sqlite3.connect("old.db", timeout=0, isolation_level=None)) as writer:
        upgrade(writer, "old.db", to=2)
        attempts = []

        def upgrade_before_the_views_are_read(statement):
            if "type = 'view'" in statement:
                attempts.append(statement)
                with suppress(sqlite3.OperationalError):
                    upgrade(writer, "old.db")

        with Reader("old.db") as reader:
            reader.connection.set_trace_callback(upgrade_before_the_views_are_read)
            assert find_damage(reader) is None
    assert attempts
