"""A catalog, a wheelhouse and mended files that release 0.1.0 stored open whole, and still work."""

import json
import os
import platform
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path
from urllib.parse import quote, urljoin

import pytest
from uv import find_uv_bin

from tests.support import stored
from tests.support.installers import INSTALLERS, install, installed, registry
from tests.support.stored import GONE, LATER, LISTED, MENDED, OLD, TRITON, path_of, version
from tests.support.wheels import commit_of

FOLDER = Path(__file__).parent / "0.1.0"
TARGET = "--python 3.11 --platform linux"
OWN = "cp{}{}".format(*sys.version_info)
installs = pytest.mark.skipif(
    f"{OWN}-{OWN}-{sys.platform}_{platform.machine()}" not in stored.TAGS,
    reason="the stored data has no wheels for this machine",
)


@pytest.fixture(autouse=True)
def hosts(index):
    stored.publish(index)
    with registry(stored.LIBRARY, "six-1.0-py3-none-any.whl"):
        yield


@pytest.fixture
def catalog(cli, index):
    stored.restore_catalog(FOLDER, cli.db, index)
    assert cli.sql("PRAGMA user_version") == [(5,)]


@pytest.fixture
def wheelhouse(index):
    stored.restore_wheelhouse(FOLDER, Path("wheelhouse"), index)
    return {path: path.read_bytes() for path in Path("wheelhouse").rglob("*.whl")}


def assert_answers(cli, index, options=""):
    def ask(line, code=0):
        return cli(f"{line} {options} --format json", code=code).json

    found = ask(f"resolve torch torchvision --date {OLD} --variant cu128 {TARGET} --strict")
    assert [wheel["version"] for wheel in found["wheels"]] == [
        version(OLD, local="+cu128"),
        version(OLD, "torchvision", "+cu128"),
        TRITON[OLD],
    ]
    hashed = cli(f"resolve torch --date {OLD} --variant cu128 {TARGET} --hashes {options}").out
    listing = json.loads((FOLDER / "wheelhouse.json").read_text())
    assert f"{index.url_of(path_of(OLD))}#sha256={listing[path_of(OLD)]['sha256']}" in hashed
    ask(f"resolve torch --date {GONE} --variant cu128 {TARGET}", code=1)
    [pin] = ask(f"diff {OLD} {LATER} --package torch --variant cu128 {TARGET}")["pins"]
    assert (pin["before"], pin["after"]) == (f"=={TRITON[OLD]}", f"=={TRITON[LATER]}")
    variants = ask(f"variants --date {OLD} --gpu 8.0 {TARGET}")
    assert [one["architectures"] for one in variants if one["auto"]] == [["sm_80", "sm_90"]]
    assert ask(f"commits --date {OLD}")["main"]
    assert ask(f"commits --date {LATER}")["nightly"] == commit_of(path_of(LATER))
    ask("status --check")


def test_the_catalog_answers_every_row_offline_and_is_left_as_it_is(cli, index, catalog):
    file, rows = cli.db.read_bytes(), cli.sql("SELECT * FROM wheels")
    answered = [tuple(wheel.values())[:12] for wheel in cli("query --format json").json]
    assert len(answered) == 531
    assert sorted(answered, key=str) == sorted(rows, key=str)
    assert {row[10] for row in rows} == {"listed", "unlisted", "unchecked", "gone"}
    assert_answers(cli, index)
    cli(f"query --date {OLD} --package torch --variant cpu --python 3.9", code=1)  # It is covered.
    assert cli.db.read_bytes() == file
    assert not index.seen


def test_a_writer_and_an_import_keep_all_of_the_catalog(cli, index, catalog):
    def details(db=None):
        rows = cli.sql("SELECT * FROM wheel_details ORDER BY path", db=db)
        return [row[: len(before[0])] for row in rows]

    before = cli.sql("SELECT * FROM wheel_details ORDER BY path")
    coverage = cli("status --format json").json["coverage"]
    cli(f"import {cli.db} --db copy.db")
    Path("urls").write_text(index.url_of(path_of(OLD)))
    cli("import urls")
    assert details() == details("copy.db") == before
    assert cli("status --format json").json["coverage"] == coverage
    assert_answers(cli, index)
    assert_answers(cli, index, "--db copy.db")


def test_a_crawl_goes_on_from_the_catalog(cli, index, catalog):
    before = cli.states()
    cli("crawl --probe-budget 0")
    delisted = {path: "unchecked" for path in before if TRITON[GONE] in path}
    assert cli.states() == before | delisted


@installs
@pytest.mark.parametrize("installer", INSTALLERS)
def test_run_takes_from_the_wheelhouse_what_the_index_has_lost(cli, index, wheelhouse, installer):
    for path in wheelhouse:
        del index.files[path.relative_to("wheelhouse").as_posix()]
    line = f"run torch torchvision {OLD} --variant cu128 --wheelhouse wheelhouse"
    program = "import torch, torchvision, pytorch_triton; print(torch.__version__)"
    shown = cli(f"{line} --installer {installer} --", "python", "-c", program).out
    assert shown == f"{version(OLD, local='+cu128')}\n"


def test_download_keeps_the_wheelhouse_and_finishes_its_part(cli, index, catalog, wheelhouse):
    line = "--variant cu128 --platform linux --format json --python"
    kept = cli(f"download torch torchvision {OLD} {line} {','.join(stored.PYTHONS)}").json
    assert [one["status"] for one in kept] == ["kept"] * 12
    assert not index.asked("GET", ".whl")
    cli(f"download torch {LATER} {line} 3.11")
    [asked] = [s for s in index.seen if s.method == "GET" and s.path.endswith(".whl")]
    assert asked.headers["Range"] == "bytes=900-"
    assert Path("wheelhouse", path_of(LATER)).read_bytes() == index.content(path_of(LATER))
    assert all(path.read_bytes() == data for path, data in wheelhouse.items())


def test_serve_offers_the_wheelhouse(cli, index, catalog, wheelhouse):
    with cli.start("serve --port 0 --wheelhouse wheelhouse") as server:
        try:
            page = f"{server.stdout.readline().strip()}/whl/nightly/cu128/torch/"
            accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
            with urllib.request.urlopen(urllib.request.Request(page, headers=accept)) as answer:
                urls = [file["url"] for file in json.load(answer)["files"]]
            [url] = [url for url in urls if url.endswith(quote(path_of(OLD).partition("/")[2]))]
            with urllib.request.urlopen(urljoin(page, url)) as answer:
                assert answer.read() == wheelhouse[Path("wheelhouse", path_of(OLD))]
        finally:
            server.terminate()
    assert not index.seen


def mended(name, index):
    file = Path(Path(name).name)
    file.write_text(
        (FOLDER / name).read_text("utf-8").replace(stored.ORIGIN, index.origin), "utf-8"
    )
    return file


def assert_installs(file, day, installer):
    if file.suffix == ".txt":
        found = install(installer, "-r", file)
    else:
        environ = {name: value for name, value in os.environ.items() if name != "UV_NO_CONFIG"}
        sync = [find_uv_bin(), "sync", "--python", sys.executable]
        extra = ["--extra", "cu128"] if "optional-dependencies" in file.read_text() else []
        subprocess.run([*sync, *extra], env=environ, check=True)
        found = installed(next(Path(".venv").glob("lib/*/site-packages")))
        shutil.rmtree(".venv")
    assert (found["torch"], found["six"]) == (version(day, local="+cu128"), "1.0")
    assert found["pytorch_triton"] == TRITON[day]


@pytest.mark.parametrize("name", MENDED)
def test_a_mended_file_passes_the_check(cli, index, name):
    file = mended(name, index)
    before = file.read_bytes()
    # That release shut out the machines that can do without an extra, which `pin` now lets in.
    shuts_out = "optional-dependencies" in before.decode()
    cli("pin --check", code=int(shuts_out))
    assert file.read_bytes() == before


@installs
@pytest.mark.parametrize(
    ("name", "installer"),
    [(name, one) for name in MENDED for one in INSTALLERS if one == "uv" or name.endswith(".txt")],
)
def test_a_mended_file_installs_and_moves(cli, index, catalog, name, installer):
    file = mended(name, index)
    before = file.read_text("utf-8")
    assert_installs(file, OLD, installer)
    cli(f"pin --date {LATER}")
    cli("pin --check")
    assert_installs(file, LATER, installer)

    after, day = file.read_text("utf-8"), LATER.replace("-", "")
    assert OLD.replace("-", "") not in after
    assert TRITON[OLD] not in after
    own, options = MENDED[name]
    for old in (OLD, LISTED):
        own = own.replace(old.replace("-", ""), day).replace(stored.ORIGIN, index.origin)
    # A source that was replaced stays, as a comment.
    remaining = iter(after.splitlines())
    assert all(line in remaining for line in own.splitlines() if "{ index = " not in line)
    assert after.count("{ index = ") == before.count("{ index = ")
    assert ("#sha256=" in after) == ("--hashes" in options)
    assert ("win_amd64" in after) == ("--platform" not in options)
