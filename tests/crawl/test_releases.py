"""Reading the stable and test channels."""

import hashlib
import sqlite3
from contextlib import closing

import pytest
from aiohttp import web

from crawler.catalog.storage import upgrade
from crawler.lookup.answer import answer
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from tests.support import history, wheels
from tests.support.history import HERE, release_path
from tests.support.standin import StandIn, html, refusal


def read_on_demand(cli, channel, *packages, variant="cpu"):
    def question(context):
        states = [context.evidence.release_page(channel, name, variant) for name in packages]
        unread = [name for name, state in zip(packages, states, strict=True) if state == "unread"]
        context.gaps.need_release_pages(channel, unread, [variant])
        return states

    return answer(Settings(str(cli.db), online=True), Selection(channel=channel), question)


def test_a_new_catalog_reads_one_page_for_each_package(cli, index, released):
    states = read_on_demand(cli, "stable", "torch", "torchvision", "torchaudio")
    assert states == ["read", "read", "absent"]
    asked = sorted(seen.path for seen in index.seen)
    assert asked == ["stable/torch/", "stable/torchaudio/", "stable/torchvision/"]
    urls = dict(cli.sql("SELECT path, url FROM release_wheels"))
    assert len(urls) == 48
    assert all(url == index.url_of(path) for path, url in urls.items())


def test_a_missing_channel_stays_unread(cli, index, delisted):
    assert read_on_demand(cli, "test", "torchvision") == ["unread"]
    assert cli.sql("SELECT count(*) FROM pages") == [(0,)]


CRAWL = "crawl --probe-budget 0 --no-metadata"
BOTH = f"{CRAWL} --channel stable,test"


def states(cli, db=None):
    return dict(cli.sql("SELECT path, state FROM release_wheels", db=db))


def published(index):
    return [path for path in index.files if path.startswith(("stable/", "test/"))]


def test_every_link_is_stored_with_its_hash(cli, index, released):
    cli("crawl --channel stable,test")
    hashes = {path: hashlib.sha256(index.content(path)).hexdigest() for path in published(index)}
    assert dict(cli.sql("SELECT path, sha256 FROM release_wheels")) == hashes
    assert {seen.method for seen in index.seen} == {"GET"}
    assert all(seen.path.startswith(("stable/", "test/")) for seen in index.seen)
    assert not {"stable/variant/", "stable/cpu/"} & {seen.path for seen in index.seen}
    shown = cli("status --check --format json").json
    assert shown["channels"]["stable"]["newest_torch"] == "2.9.1"
    assert shown["channels"]["test"]["states"]["listed"] == 18
    assert (shown["wheels"], shown["last_crawl"]) == (434, None)
    assert "up to torch 2.10.0" in cli("status").out
    assert "No crawl has run yet" in cli("query --date 2023-06-01").err


def test_plain_crawls_follow_only_the_channels_that_were_crawled(cli, index, released):
    read_on_demand(cli, "test", "torch")
    cli(f"{CRAWL} --channel stable")
    new = [f"{channel}/cpu/torch-2.11.0+cpu-{HERE}.whl" for channel in ("stable", "test")]
    index.add(*new)
    cli(CRAWL)
    assert [path in states(cli) for path in new] == [True, False]
    assert read_on_demand(cli, "test", "torch") == ["read"]


def test_a_mirror_without_the_channels_fails_no_crawl(cli, index, delisted):
    assert "no stable channel" in cli(f"{CRAWL} --channel nightly,stable,test").err
    index.seen.clear()
    cli(CRAWL)
    assert not [seen for seen in index.seen if seen.path.startswith("/whl/")]
    assert "could not be read" in cli("query 2.9.1 --online", code=3).err


@pytest.mark.parametrize(
    "fault",
    [
        lambda page: refusal(),
        lambda page: web.Response(status=500),
        lambda page: web.Response(text=page[: len(page) // 2]),
        lambda page: web.Response(text=html("/login")),
        lambda page: web.Response(text=html(f"/whl/nightly/{history.path_of(1)}")),
        lambda page: web.Response(text=html(f"/whl/{history.path_of(1)}")),
    ],
)
def test_a_page_that_fails_changes_nothing(cli, index, released, fault):
    cli(BOTH)
    before, page = states(cli), index.page("stable/torch/")
    index.fault = lambda request, path: fault(page) if path == "stable/torch/" else None
    assert "/whl/torch/" in cli(BOTH, code=3).err
    assert states(cli) == before


def test_a_page_that_shrinks_loses_nothing(cli, index, released):
    cli(BOTH)
    before = states(cli)
    left = [path for path in before if "/torch-2.8.0" in path]
    index.unlist(*left)
    assert "shrank from 24 to 16" in cli(BOTH).err
    assert states(cli) == before | dict.fromkeys(left, "unchecked")
    assert "8 wheels unchecked" in cli("query 2.8.0").err
    cli("crawl --no-metadata")
    assert not {*index.asked("HEAD")} & {*left}
    index.add(*left)
    cli(BOTH)
    assert states(cli) == before


def test_a_changed_hash_is_a_reupload_and_a_changed_time_is_not(cli, index, released, tmp_path):
    candidate, release = release_path("2.10.0"), release_path("2.9.1")
    index.files[release].uploaded = "2025-11-12T00:00:00Z"
    cli("crawl --channel stable,test")
    old = tmp_path / "old.db"
    cli("import", cli.db, "--db", old)
    index.files[release].uploaded = "2026-01-26T00:00:00Z"
    index.files[candidate].content = wheels.wheel(candidate, members={"torch/rc2.py": ""})
    cli(BOTH)
    cli("import", cli.db, "--db", old)
    replaced = """SELECT DISTINCT folder || filename, lower(hex(sha256))
        FROM file_facts JOIN reuploads ON id = reuploads.file_id JOIN contents USING (file_id)"""
    expected = [(candidate, hashlib.sha256(index.content(candidate)).hexdigest())]
    assert cli.sql(replaced) == cli.sql(replaced, db=old) == expected


def test_links_to_a_second_host_and_to_other_channels(cli, index, released):
    name = f"cpu/torch-2.7.0%2Bcpu-{HERE}.whl"
    others = [f"/whl/{other}/{name}" for other in ("nightly", "test", "variant")]
    index.pages["stable/torch/"] = html(f"https://r2.example/whl/{name}", *others)
    cli(f"{BOTH} --package torch")
    urls = cli("query --channel stable --format urls").out.split()
    assert urls == [f"{index.origin}/whl/{name}"]


def test_a_mirror_under_another_name_has_the_channels_below_it(cli):
    with StandIn(prefix="/mirror/") as mirror:
        history.publish(mirror)
        history.publish_releases(mirror)
        cli(f"{CRAWL} --channel nightly,test --index-url {mirror.url}")
        urls = cli("query --channel test --format urls").out.split()
        assert sorted(urls) == sorted(mirror.url_of(p) for p in mirror.files if p[:5] == "test/")


def test_a_mirror_of_one_variant_is_read_from_that_folder(cli, index, released):
    index.fault = lambda request, path: refusal() if path.count("/") < 3 else None
    assert len(cli("query 2.9.1 --variant cpu --online --format json").json) == 4
    cli("query 2.9.1 --variant cu128", code=3)


def test_releases_change_no_answer_about_nightlies(cli, index, released):
    stray = history.path_of(0, variant="cu999").replace("2.10.0", "9.0.0")
    index.add(f"stable/{stray}", f"stable/{history.path_of(1)}", "stable/vllm-1.0-py3-none-any.whl")
    questions = (
        "query --format json",
        "query latest",
        "query --package vllm",
        "query --variant cu999",
        "resolve latest --variant cpu",
        "calendar",
        "variants --gpu 8.6 --driver 580",
    )
    cli(CRAWL)
    before = [cli(line, code=None) for line in questions], cli("status --format json").json
    cli(BOTH)
    status = cli("status --format json").json | {"channels": {}}
    assert ([cli(line, code=None) for line in questions], status) == before
    assert {one["date"] for one in cli("query --channel stable --format json").json} == {None}
    assert "2.9.1" in cli("query latest --channel stable").out
    index.seen.clear()
    cli("crawl --channel nightly --no-metadata")
    assert not [seen for seen in index.seen if "cu999" in seen.path or "stable/" in seen.path]


def test_copies_of_the_catalog_keep_the_releases(cli, index, released, tmp_path):
    cli(f"{CRAWL} --channel nightly,stable,test")
    cli("export public")
    cli("import public/catalog.db --db imported.db")
    cli("import --salvage", cli.db, "--db", "salvaged.db")
    everything = "SELECT * FROM release_wheels ORDER BY path"
    assert cli.sql(everything, db="imported.db") == cli.sql(everything)
    cli("query 2.8.5 --db imported.db", code=1)
    facts = "SELECT channel, variant, url, sha256 FROM release_wheels ORDER BY path"
    assert cli.sql(facts, db="salvaged.db") == cli.sql(facts)
    cli("query 2.8.5 --db salvaged.db", code=3)
    cli.sql("UPDATE folders SET channel = 'nightly' WHERE path = 'stable/cpu/'")
    assert "a row of folders" in cli("status --check", code=2).err


@pytest.mark.parametrize("format_number", [2, 5])
def test_an_older_file_opens_and_salvages(cli, format_number):
    with closing(sqlite3.connect(cli.db, isolation_level=None)) as old:
        upgrade(old, "", to=format_number)
    for path, variant in (("test/cu128_full/", "test"), ("stable/", "stable")):
        cli.sql("INSERT INTO folders VALUES (NULL, ?, ?, NULL)", path, variant)
    before = cli.db.read_bytes()
    assert len(cli("query --format json").json) == 434
    cli("status --check")
    cli("query 2.9.1", code=3)
    assert "434 wheels" in cli("import --salvage", cli.db, "--db", "new.db").out
    assert cli.db.read_bytes() == before
