"""A catalog of format 2, built by the released migrations, opens whole, and heals."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from crawler import Catalog
from crawler.catalog.storage import upgrade
from tests.support.days import ago
from tests.support.wheels import nightly

TAGS = ("", "cp311", "cp311", "manylinux_2_28_x86_64")
LISTED, HOLE, OLD = range(1, 11), range(11, 41), range(41, 51)
MOMENT = int(time.time() * 1000)


def add_file(db, back, **columns):
    version = f"2.9.0.dev{ago(back):%Y%m%d}+cu130"
    release = db.execute(
        "INSERT INTO releases VALUES (NULL, 'torch', ?, 'torch', ?)", (version, str(ago(back)))
    )
    columns |= {"release_id": release.lastrowid, "folder_id": 90, "tag_id": 90}
    columns |= {"first_seen": MOMENT, "last_seen": MOMENT, "sidecar_id": 1}
    marks = ", ".join("?" * len(columns))
    return db.execute(
        f"INSERT INTO files ({', '.join(columns)}) VALUES ({marks})", [*columns.values()]
    ).lastrowid


@pytest.fixture(autouse=True)
def spoiled(cli, index):
    """A stale mirror hid the hole, a flaky edge marked wheels gone, and a block hid a week."""
    index.add(*(nightly(ago(back)) for back in LISTED))
    index.add(*(nightly(ago(back)) for back in (*HOLE, *OLD, *range(100, 107))), listed=False)
    with closing(sqlite3.connect(cli.db, isolation_level=None)) as db:
        upgrade(db, "", to=2)
        db.execute("INSERT INTO settings VALUES ('index_url', ?)", (index.url,))
        db.execute("INSERT INTO folders VALUES (90, 'cu130/', 'cu130', '13.0')")
        db.execute("INSERT INTO tags VALUES (90, ?, ?, ?, ?)", TAGS)
        db.execute("INSERT INTO metadata VALUES (1, ?, 'numpy', NULL)", (bytes(32),))
        db.execute("INSERT INTO crawls VALUES (1, ?, ?, '')", (MOMENT, MOMENT))
        db.execute("INSERT INTO commits VALUES (?, ?, ?, 0)", ("a" * 40, str(ago(5)), "b" * 40))
        page = (MOMENT, str(ago(10)), str(ago(1)))
        db.execute(
            "INSERT INTO pages VALUES (1, 'torch/', 'package', 'a\nb', ?, 'cu130', ?, ?, 0)", page
        )
        for back in LISTED:
            db.execute("INSERT INTO listings VALUES (?, 1)", (add_file(db, back),))
        for back in OLD:
            add_file(db, back, answered=back % 2, probed_at=MOMENT)
        for source, first, last in (("listing", 50, -3000), ("probe", 106, 100)):
            span = (source, str(ago(first)), str(ago(last)))
            db.execute("INSERT INTO coverage VALUES ('torch', '', '', '', ?, ?, ?)", span)
        for day in map(ago, range(100, 107)):
            db.execute(
                "INSERT INTO refusals VALUES ('torch', 'cu130/', 'cu130', ?, 'cp311', 'cp311',"
                " '2.9.0', ?, ?) ON CONFLICT DO UPDATE SET days = days | excluded.days",
                (TAGS[3], f"{day:%Y-%m}", 1 << (day.day - 1)),
            )


def answers(cli):
    lines = [
        "query --format json",
        f"resolve torch --date {ago(5)} --variant cu130 --python 3.11 --platform linux --strict",
        f"commits --date {ago(5)}",
        "status --check --max-age 1h --format json",
    ]
    return [cli(line).out for line in lines]


def test_it_opens_whole_before_and_after_a_writer_upgrades_it(cli, index):
    file, wheels = cli.db.read_bytes(), cli.sql("SELECT * FROM wheel_details ORDER BY path")
    before = answers(cli)
    assert cli.db.read_bytes() == file
    assert len(json.loads(before[0])) == len(wheels) == 434 + 20
    cli(f"import {cli.db} --db copy.db")
    Path("urls").write_text(index.url_of(nightly(ago(1))))
    cli("import urls")
    assert cli.sql("PRAGMA user_version") > [(2,)]
    assert answers(cli) == before
    for db in (cli.db, "copy.db"):
        upgraded = cli.sql("SELECT * FROM wheel_details ORDER BY path", db=db)
        assert [row[: len(wheels[0])] for row in upgraded] == wheels


def test_claims_without_evidence_go_at_once_and_the_rest_stay():
    covered = [back for back in range(-9, 60) if Catalog().covers(ago(back))]
    assert covered == [*range(3, 11), *range(44, 51)]


def test_one_crawl_heals_it(cli, index):
    cli("crawl")
    expected = {path: "listed" if file.listed else "unlisted" for path, file in index.files.items()}
    assert cli.states() == expected
