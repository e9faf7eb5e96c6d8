import gzip
import subprocess

import pytest

from tests.support.days import ago
from tests.support.standin import StandIn
from tests.support.wheels import nightly

PATH = nightly("2024-11-05", base="2.6.0", variant="cu124")
NAME = PATH.partition("/")[2]
URL = f"https://download.pytorch.org/whl/nightly/{PATH}".replace("+", "%2B")
POETRY = f"""[[package]]
name = "numpy"
files = [{{file = "numpy-2.0-cp311-cp311-win_amd64.whl", hash = "sha256:0"}}]

[[package]]
name = "torch"
files = [
    {{file = "{NAME}", hash = "sha256:0"}},
]

[package.source]
type = "legacy"
url = "https://download.pytorch.org/whl/nightly/cu124"
"""
CRAWL = "crawl --probe-budget 0"


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: f"Räder, März\n\n{text}".encode("cp1252"),
    ],
)
@pytest.mark.parametrize(
    "text",
    [
        f"{URL}\n",
        f"{URL.replace('%2B', '+')}#sha256=00",
        f"\u00a0{URL.replace('%2B', '%252B')}\u00a0\n{URL}",
        f"torch @ {URL} ; sys_platform == 'linux' \\\n  --hash=sha256:0\n",
        f'[[package]]\nwheels = [\n  {{ url = "{URL}", hash = "sha256:0" }},\n]\n',
        f"Collecting torch\n  Downloading {URL}.metadata (26 kB)\nSaved {NAME}\n",
        f'day;url\n2024-11-05;"{URL}";x\n',
        '{"url": "' + URL.replace("/", "\\/") + '"}',
        f"https://me:pw@mirror.example/pytorch/whl/nightly/{PATH}",
        f"https://mirror.example/pytorch-wheels/nightly/{PATH}",
        f"Processing ./wheels/{NAME}",
        POETRY,
    ],
)
def test_every_form_gives_the_same_wheel(cli, tmp_path, text, encode):
    (tmp_path / "saved").write_bytes(encode(text))
    assert "1 wheel, 1 new" in cli("import saved").out
    assert cli.states() == {PATH: "unchecked"}


def test_it_reports_what_it_skipped_and_a_repeat_changes_nothing(cli, tmp_path):
    other = "https://other.example/packages/six-1-py3-none-any.whl"
    (tmp_path / "f").write_text(
        f"{URL}\n{other}\n{URL.replace('-cp311', '')}\nb-1-py3-none-any.whl"
    )
    [report] = cli("import f --format json").json
    assert (report["new"], sorted(report["skipped"].values())) == (1, [1, 1, 1])
    before = cli.sql("SELECT * FROM wheel_details")
    assert cli("import f --format json").json[0]["new"] == 0
    assert cli.sql("SELECT * FROM wheel_details") == before


@pytest.mark.parametrize(
    "root", ["https://download.pytorch.org/whl/", "https://m.example/whl/test/"]
)
def test_a_releases_url_is_not_called_another_indexs(cli, root):
    url = f"{root}cpu/torch-2.9.1%2Bcpu-cp311-cp311-win_amd64.whl"
    refusal = cli(f"import {url}", code=2).err
    assert "1 of the stable or test channel" in refusal
    assert "crawl --channel stable,test" in refusal


def test_standard_input(cli):
    process = cli.start("import -", stdin=subprocess.PIPE)
    assert "1 new" in process.communicate(URL)[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"torch==2.6.0+cu124\n", "no pin of a nightly"),
        (b"", "no pin of a nightly"),
        (gzip.compress(URL.encode(), mtime=0), "unpack it"),
        (b"x" * 2000, "past the limit"),
        (b"SQLite format 3\0" + b"x" * 200, "not a catalog"),
        (None, "cannot read bad"),
    ],
)
def test_one_bad_file_stops_all_and_changes_nothing(cli, tmp_path, monkeypatch, content, message):
    monkeypatch.setattr("crawler.commands.import_.MAX_TEXT_BYTES", 1000)
    (tmp_path / "good").write_text(URL)
    if content is not None:
        (tmp_path / "bad").write_bytes(content)
    assert message in cli("import good bad", code=2).err
    assert not cli.db.exists()


def test_an_import_never_weakens_what_is_known(cli, index, tmp_path):
    listed, gone = nightly(ago(1)), nightly(ago(2))
    index.add(listed, gone)
    cli(CRAWL)
    del index.files[gone]
    cli("crawl --probe-budget 20")
    (tmp_path / "f").write_text("\n".join(map(index.url_of, (listed, gone))))
    cli("import f")
    assert cli.states() == {listed: "listed", gone: "gone"}


def test_a_new_catalog_takes_on_all_that_another_knows(cli, index):
    index.add(nightly(ago(1)), nightly(ago(2)), requires=["numpy"], uploaded="2025-01-01T00:00:00Z")
    index.add(nightly(ago(3)), listed=False)
    cli("crawl --db theirs.db")
    cli("import theirs.db")
    for query in (
        "SELECT * FROM wheel_details ORDER BY path",
        "SELECT * FROM coverage",
        "SELECT * FROM refusals",
        "SELECT sha256, requires FROM metadata ORDER BY 1",
    ):
        assert cli.sql(query) == cli.sql(query, db="theirs.db")
    before = cli.sql("SELECT * FROM files")
    cli("import theirs.db", cli.db)
    assert cli.sql("SELECT * FROM files") == before


@pytest.mark.parametrize(("source", "target"), [("old.db", "new.db"), ("new.db", "old.db")])
def test_the_newer_evidence_wins_in_either_direction(cli, index, source, target):
    kept, left, purged, restored = (nightly(ago(n)) for n in (1, 2, 3, 4))
    index.add(kept, left, purged, restored)
    cli(f"{CRAWL} --db old.db")
    index.unlist(purged)
    del index.files[restored]
    cli("crawl --probe-budget 30 --db old.db")
    cli("import old.db --db new.db")
    index.unlist(left)
    del index.files[purged]
    index.add(restored, listed=False)
    index.add(kept, requires=["changed"])
    cli("probe --recheck --db new.db --package torch --last 4")
    cli(f"import {source} --db {target}")
    expected = {kept: "listed", left: "unlisted", purged: "gone", restored: "unlisted"}
    assert cli.states(db=target) == expected
    hashes = "SELECT path, sidecar_sha256 FROM wheel_details ORDER BY 1"
    assert cli.sql(hashes, db=target) == cli.sql(hashes, db="new.db")


def test_another_indexs_refusals_are_not_believed(cli, index):
    ours, theirs = nightly(ago(2)), nightly(ago(1))
    index.add(ours)
    cli(CRAWL)
    with StandIn() as mirror:
        mirror.add(ours, theirs)
        cli(f"{CRAWL} --db theirs.db --index-url {mirror.url}")
        del mirror.files[ours]
        cli(f"crawl --probe-budget 20 --db theirs.db --index-url {mirror.url}")
    assert "another index" in cli("import theirs.db").err
    assert cli.states() == {ours: "listed", theirs: "unchecked"}


def test_odd_text_in_another_catalog_does_not_come_along(cli, index):
    index.add(nightly(ago(1)), nightly(ago(2), variant="cpu"))
    cli(f"{CRAWL} --db theirs.db")
    cli.sql("UPDATE folders SET path = ? WHERE path = 'cpu/'", "x\n--pre /", db="theirs.db")
    cli("import theirs.db", code=2)
    cli("import --salvage theirs.db")
    assert list(cli.states()) == [nightly(ago(1))]


def test_a_stale_page_of_theirs_does_not_undo_our_probe(cli, index):
    kept, left = nightly(ago(1)), nightly(ago(2))
    index.add(kept, left)
    cli(f"{CRAWL} --db theirs.db --variant cu130")
    index.unlist(left)
    cli(f"probe --date {ago(2)}")
    cli("import theirs.db")
    cli(CRAWL)
    assert cli.states() == {kept: "listed", left: "unlisted"}


@pytest.mark.parametrize(
    "text",
    [
        f"Processing /home/me/whl/nightly/{NAME.replace('+cu124', '')}",
        POETRY.replace(NAME, "torchdata-0.7.0.dev20230601-py3-none-any.whl"),
    ],
)
def test_a_folder_is_never_guessed(cli, tmp_path, text):
    (tmp_path / "f").write_text(text)
    cli("import f")
    assert cli.states() == {}


def test_an_old_poetry_lock_has_its_files_at_the_end(cli, tmp_path):
    source = '[package.source]\nurl = "https://download.pytorch.org/whl/nightly/cpu"\n'
    (tmp_path / "f").write_text(
        f'[[package]]\n{source}[[package]]\n[metadata.files]\n{{file = "{NAME}"}}'
    )
    cli("import f")
    assert list(cli.states()) == [PATH]


def test_a_date_in_the_future_is_skipped(cli, tmp_path):
    (tmp_path / "urls").write_text(f"{URL}\n{URL.replace('20241105', '20991105')}")
    assert "1 dated in the future" in cli("import urls").out
    assert cli.states() == {PATH: "unchecked"}
