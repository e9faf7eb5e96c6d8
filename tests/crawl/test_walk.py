import pytest
from aiohttp import web

from crawler import Catalog
from tests.support.days import ago
from tests.support.standin import StandIn, html, refusal
from tests.support.wheels import nightly

CRAWL = "crawl --probe-budget 0 --no-metadata"
NEW, OLD = nightly(ago(1)), nightly(ago(2))
VISION = nightly(ago(1), "torchvision")
RETIRED = nightly("2024-11-12", variant="cu121")


def freeze(index, *paths):
    """Retire cu121: only its own page lists these."""
    index.root_links.append("cu121")
    index.pages["cu121/"] = html("torch/")
    index.add(*paths, listed=False)
    index.pages["cu121/torch/"] = index.listing(paths)


def test_every_field_is_stored(cli, index):
    path = nightly("2025-03-01", base="2.7.0", variant="cu126")
    index.add(path, uploaded="2025-03-01T08:00:00Z")
    index.pages["junk/"] = html(
        "/whl/nightly/junk.whl", "https://other.example/a-1-py3-none-any.whl"
    )
    index.root_links.append("junk")
    assert "1 new wheel.\nSkipped 1 invalid" in cli(CRAWL).err
    [row] = cli.sql("SELECT * FROM wheel_details WHERE date = '2025-03-01'")
    assert row[:11] == (
        *("torch", "2.7.0.dev20250301+cu126", "2025-03-01", "cu126", "12.6"),
        *("cp311", "cp311", "manylinux_2_28_x86_64", path[6:], index.url_of(path), "listed"),
    )
    assert row[12:14] == (path, "2025-03-01T08:00:00Z")
    assert row[14] in index.link(path)
    assert row[11] == row[15] == row[16] > str(ago(1))


def test_a_second_crawl_downloads_no_page_and_stays_quiet(cli, index):
    index.add(NEW, VISION)
    freeze(index, RETIRED)
    cli(CRAWL)
    index.seen.clear()
    assert cli(f"{CRAWL} --quiet")[1:] == ("", "")
    assert sorted((s.path, s.status) for s in index.seen) == [
        ("", 304),
        ("torch/", 304),
        ("torchvision/", 304),
    ]
    assert index.seen[0].headers["User-Agent"].startswith("torch-nightlies/")


def test_identity_is_the_path_whatever_the_host(cli, index):
    twin = NEW.replace("cu130/", "cu130_full/")
    index.add(NEW, twin)
    cli(CRAWL)
    index.link_root = "https://elsewhere.example/whl/nightly/"
    assert "0 new wheels" in cli(CRAWL).err
    assert cli.states() == {NEW: "listed", twin: "listed"}


def test_leaving_a_page_is_not_deletion(cli, index):
    index.add(NEW, OLD)
    cli(CRAWL)
    index.unlist(OLD)
    cli(CRAWL)
    assert cli.states() == {NEW: "listed", OLD: "unchecked"}
    index.add(OLD)
    cli(CRAWL)
    assert cli.states() == {NEW: "listed", OLD: "listed"}


def test_frozen_pages_are_read_monthly_and_cover_nothing(cli, index):
    index.add(NEW)
    freeze(index, RETIRED, nightly("2024-11-10", variant="cu121"))
    cli(CRAWL)
    assert cli.states()[RETIRED] == "listed"
    assert not Catalog().covers("2024-11-11", variant="cu121")
    cli(CRAWL)
    assert len(index.asked("GET", "cu121/torch/")) == 1
    cli.sql("UPDATE pages SET read_at = read_at - 31 * 86400000")
    cli(CRAWL)
    assert len(index.asked("GET", "cu121/torch/")) == 2


def test_folders_are_told_by_their_content_and_found_under_their_real_names(cli, index):
    hidden, novel = NEW.replace("cu130/", "cu128_full/"), nightly("2025-01-01", variant="npu")
    index.add(NEW, "cpu_features-1-py3-none-any.whl")
    index.root_links += ["cu128-full", "npu"]
    index.pages["npu/"] = html("torch/")
    index.pages["npu/torch/"] = index.listing([novel])
    index.pages["cu128_full/torch/"] = index.listing([hidden])
    cli(CRAWL)
    assert set(cli.states()) == {NEW, hidden, novel, "cpu_features-1-py3-none-any.whl"}


def test_a_full_crawl_stops_at_700_pages_and_the_next_goes_on(cli, index):
    index.add(NEW)
    index.root_links += [f"rocm1.{n}" for n in range(200)]
    cli(CRAWL)
    assert len(index.seen) == 700
    cli(CRAWL)
    assert {f"rocm1.{n}/torchaudio/" for n in range(200)} <= set(index.asked("GET"))


@pytest.mark.parametrize(
    ("suffix", "options", "pages"),
    [
        ("", "--package Torch --variant 13.0", {"cu130/torch/"}),
        (
            "",
            "--package torchvision",
            {"torchvision/", "cpu/torchvision/", "cu118/torchvision/", "cu121/torchvision/"},
        ),
        ("cu130", "", {"cu130/", "cu130/torch/", "cu130/torchvision/"}),
    ],
)
def test_narrowing(cli, index, suffix, options, pages):
    index.add(NEW, VISION, nightly(ago(1), variant="cpu"))
    cli(f"{CRAWL} {options} --index-url {index.url}{suffix}")
    assert set(index.asked("GET")) - {""} == pages
    assert set(cli.states()) <= {NEW, VISION}
    assert cli.states()


def test_a_narrow_crawl_covers_only_its_variant(cli, index):
    index.add(NEW, nightly(ago(5)))
    cli(f"{CRAWL} --variant cu130")
    assert Catalog().covers(ago(4), variant="cu130")
    assert not Catalog().covers(ago(4))


def test_a_page_read_once_by_a_narrow_crawl_keeps_nothing_listed_for_ever(cli, index):
    index.add(NEW, OLD)
    cli(f"{CRAWL} --variant cu130")
    index.unlist(OLD)
    cli(CRAWL)
    assert cli.states() == {NEW: "listed", OLD: "unchecked"}


def test_a_mistyped_name_is_refused(cli, index):
    index.add(VISION)
    assert "Did you mean torchvision?" in cli(f"{CRAWL} --package torchvison", code=2).err


def test_the_flat_layout(cli, index, monkeypatch):
    names = ["torch-1.8.0.dev20210216-cp38-cp38-linux_x86_64.whl", "../a-1%2Bcpu-py3-none-any.whl"]
    index.pages["cu102/torch_nightly.html"] = "".join(f'<a href="{n}">{n}</a><br>\n' for n in names)
    cli(f"{CRAWL} --index-url {index.url}cu102/torch_nightly.html")
    assert set(cli.states()) == {f"cu102/{names[0]}", "a-1+cpu-py3-none-any.whl"}
    assert not Catalog().covers("2021-02-16", variant="cu102")
    monkeypatch.delenv("CRAWLER_INDEX_URL")
    assert "1 unchanged" in cli(CRAWL).err


@pytest.mark.parametrize("stray_base", ["2.0.0", "3.0.0"])
@pytest.mark.parametrize("stray_age", [400, 15])
def test_coverage_starts_where_the_listing_is_whole(cli, index, stray_base, stray_age):
    index.add(nightly(ago(9)), NEW, nightly(ago(stray_age), base=stray_base))
    cli(CRAWL)
    # A near file of a lower version is no stray, but the listing's true start.
    start = 15 if (stray_base, stray_age) == ("2.0.0", 15) else 9
    assert [n for n in range(500) if Catalog().covers(ago(n))] == list(range(3, start + 1))


@pytest.mark.parametrize(
    "answer",
    [
        lambda page: web.Response(status=500),
        lambda page: web.Response(status=401),
        lambda page: web.Response(text=""),
        lambda page: web.Response(text=html()),
        lambda page: web.Response(text=page[: page.rindex("<a ")]),
        lambda page: web.Response(text='<html><input type="password"></html>'),
        lambda page: web.Response(text=html("signin/")),
        lambda page: web.Response(text=html("https://help.example/vpn-client.zip")),
        lambda page: web.Response(status=302, headers={"Location": "/whl/nightly/torch/"}),
    ],
)
def test_a_bad_page_changes_no_state_and_the_rest_is_kept(cli, index, answer):
    index.add(NEW, OLD)
    cli(CRAWL)
    index.add(VISION)
    index.fault = lambda _, path: answer(index.page(path)) if path == "torch/" else None
    assert f"{index.url}torch/" in cli(f"{CRAWL} --quiet", code=3).err
    assert set(cli.states().items()) == {(path, "listed") for path in (NEW, OLD, VISION)}
    assert f"{index.url}torch/" in cli("status").out


def test_a_block_after_the_root_is_not_taken_for_missing_pages(cli, index):
    index.add(NEW)
    cli(CRAWL)
    index.seen.clear()
    index.fault = lambda *_: refusal() if len(index.seen) > 1 else None
    assert "stopped answering" in cli(CRAWL, code=3).err
    assert cli.states() == {NEW: "listed"}


def test_an_unreachable_index_fails_in_one_line(cli):
    [line] = cli("crawl", code=3).err.splitlines()
    assert "make demo" in line
    assert "crawler.query" in line
    assert cli("status --format json").json["index_url"] is None


def test_a_catalog_belongs_to_one_index(cli, index):
    index.add(NEW, OLD)
    cli(CRAWL)
    with StandIn("/mirror/pytorch/") as mirror:
        mirror.link_root = "/whl/nightly/"
        mirror.add(NEW)
        assert "--switch-index" in cli(f"{CRAWL} --index-url {mirror.url}", code=2).err
        assert mirror.seen == []
        cli(f"crawl --probe-budget 0 --switch-index --index-url {mirror.url}")
    assert cli.states() == {NEW: "listed", OLD: "unchecked"}
    assert Catalog().query(date=ago(1))[0].url == mirror.url_of(NEW)


def test_a_site_that_lists_no_wheel_does_not_become_the_index(cli, index):
    index.pages[""] = html("about/")
    cli("crawl", code=3)
    assert cli("status --format json").json["index_url"] is None


def test_a_login_page_at_the_root_changes_nothing(cli, index):
    index.add(NEW)
    cli(CRAWL)
    index.fault = lambda _, path: refusal() if path else web.Response(text=html("login"))
    assert "not an index page" in cli(CRAWL, code=3).err
    assert cli.states() == {NEW: "listed"}


@pytest.mark.parametrize(
    ("status", "location", "code", "state"),
    [
        (410, "", 3, "listed"),
        (302, "/login?next=/whl/nightly/torchvision/", 3, "listed"),
        (302, "/moved/TorchVision/index.html", 0, "unchecked"),
    ],
)
def test_only_the_page_itself_can_be_absent(cli, index, status, location, code, state):
    index.add(NEW, VISION)
    cli(CRAWL)
    index.unlist(VISION)
    answer = {"status": status, "headers": {"Location": location}}
    index.fault = lambda _, path: web.Response(**answer) if path == "torchvision/" else None
    assert ("torchvision/" in cli(CRAWL, code=code).err) == bool(code)
    assert cli.states()[VISION] == state


def test_a_narrow_crawl_probes_what_only_an_older_page_lists(cli, index):
    other = nightly(ago(2), variant="cpu")
    index.add(NEW, OLD, other)
    cli(CRAWL)
    del index.files[OLD], index.files[other]
    cli("crawl --variant cu130 --probe-budget 20")
    assert cli.states() == {NEW: "listed", OLD: "gone", other: "listed"}
