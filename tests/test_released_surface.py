"""What released programs rely on. Entries may be added, and never changed or removed.

Only the command line and the names in `crawler.__all__` are used, so that all else can move.
"""

import csv
import datetime as dt
import inspect
import os
import re
import subprocess
import sys
import tomllib
import urllib.request
from operator import attrgetter
from pathlib import Path

import pytest

import crawler
from crawler import Catalog
from tests.support.days import ago
from tests.support.history import NEW as LISTED
from tests.support.history import OLD as UNLISTED
from tests.support.history import path_of, version
from tests.support.repository import Repository
from tests.support.wheels import nightly

DAYS = "--date --from --to --last --latest"
TARGET = "--variant --cuda --python --platform"
NETWORK = "--index-url --concurrency --retries --timeout --quiet -q"
NAMING = "-r --requirements --package"
GPU = "--gpu --driver"
INSTALLING = f"--with --installer --wheelhouse --as-of-day {GPU} --index-url"
OPTIONS = {
    "crawl": f"--package --variant --cuda --probe-budget --no-metadata --switch-index {NETWORK}",
    "query": f"{DAYS} {NAMING} {TARGET} --state --online --index-url",
    "status": "--max-age --check",
    "probe": f"{DAYS} --package {TARGET} --state --budget --recheck {NETWORK}",
    "import": "--salvage",
    "resolve": (
        f"{DAYS} {NAMING} {TARGET} {GPU} -o --output --output-dir --hashes --strict --online"
        " --index-url"
    ),
    "create_requirements": (
        f"--start_date --end_date --packages --output_dir {TARGET} --online --index-url"
    ),
    "diff": f"--package {TARGET} --pin --online --index-url",
    "locate": "--lib --python-exe",
    "doctor": f"--python-exe {GPU}",
    "bisect": (
        f"--good --bad --find-fix {TARGET} {INSTALLING} --requirements --setup --repeat --timeout"
        " --on-timeout --work-dir --restart"
    ),
    "commits": f"--repo --date --from --to --contains --package {TARGET} --online --index-url",
    "calendar": f"{DAYS} --package {TARGET} --html",
    "revive": f"{DAYS} {NAMING} {TARGET} {GPU} --wheelhouse --index-url",
    "pin": f"--date --latest {TARGET} --check --dry-run --hashes --index-url",
    "run": f"--date --latest {NAMING} --variant --cuda --python {INSTALLING}",
    "cache": "",
    "install": (
        f"--date --latest --nearest {NAMING} --variant --cuda --python-exe --dry-run {INSTALLING}"
    ),
    "variants": f"--date --python --platform {GPU} --online --index-url",
    "download": f"{DAYS} {NAMING} {TARGET} {GPU} --wheelhouse --index-url",
    "serve": "--host --port --wheelhouse",
    "export": f"{DAYS} --package {TARGET}",
}
# The options that take no value.
FLAGS = (
    "--latest --no-metadata --switch-index --quiet -q --online --check --recheck --salvage"
    " --hashes --strict --find-fix --as-of-day --restart --dry-run --nearest"
)
CHOICES = {"--installer": "uv pip", "--on-timeout": "bad skip"}
# Where they are not `text json`.
FORMATS = {
    "query": "table json csv urls",
    "resolve": "requirements json uv pins",
    **dict.fromkeys(("run", "revive", "serve"), ""),
}
WHEEL = "package version date variant cuda python abi platform filename url state checked_at"
DETAILS = f"{WHEEL} path uploaded_at sidecar_sha256 first_seen last_seen"
SET = "date variant python platform verified warnings wheels"
RUN = (
    "pages unchanged_pages invalid_names new_wheels sidecars probes confirmed gone found"
    " budget_spent notes warnings failures"
)
FOR_TARGET = "*, variant, packages=None, python=None, platform=None, strict=False"
SIGNATURES = {
    "Catalog": "path=None",
    "Catalog.query": (
        "self, *, date=None, start=None, end=None, last=None, latest=False, package=None,"
        " variant=None, python=None, platform=None, state=None"
    ),
    "Catalog.covers": "self, date, *, package=None, variant=None, python=None, platform=None",
    "Catalog.resolve": f"self, date, {FOR_TARGET}",
    "Catalog.resolve_range": f"self, start, end, {FOR_TARGET}",
    "Catalog.resolve_last": f"self, days, {FOR_TARGET}",
    "Catalog.resolve_latest": f"self, {FOR_TARGET}",
    "Catalog.diff": "self, before, after, *, variant, packages=None, python=None, platform=None",
    "Diff": "before, after, versions, pins, unread",
    "Choice": "wheel, reason",
    "Wheel": ", ".join(WHEEL.split()),
    "WheelSet": "date, variant, python, platform, choices, verified, warnings, find_links=()",
    "WheelSet.requirements": "self",
    "find_pkg_root": "name, lib_name=None, optional=False",
    "find_nccl_root": "optional=False",
    "find_nvshmem_root": "optional=False",
}
HERE = "--variant cpu --python 3.11 --platform linux"
OLD, MIDDLE, NEW = ago(12), ago(11), ago(10)
ENDS = f"--good {OLD} --bad {NEW} {HERE}"
# A command line, its exit code, and the fields of its JSON. A dot leads into an object or a list.
REPORTS = [
    ("crawl --probe-budget 0", 0, RUN),
    ("probe --state gone", 0, RUN),
    (f"query --date {NEW}", 0, WHEEL),
    (f"query --date {ago(9)}", 1, ""),
    (f"query --date {ago(90)}", 3, ""),
    (
        "status --max-age 1h",
        0,
        "catalog index_url wheels last_success states.listed states.unlisted states.unchecked"
        " states.gone last_crawl.started_at last_crawl.finished_at last_crawl.failures"
        " coverage.package coverage.variant coverage.python coverage.platform coverage.source"
        " coverage.from coverage.to",
    ),
    ("import urls.txt", 0, "file wheels new skipped"),
    (f"resolve torch --date {NEW} {HERE}", 0, f"{SET} wheels.reason wheels.url wheels.state"),
    (f"resolve torch --last 12 {HERE}", 0, SET),
    (f"resolve torch --date {ago(9)} {HERE}", 1, "date wheels obstacle blocker reason"),
    (
        f"diff {OLD} {NEW} {HERE}",
        0,
        "from to unread versions.package versions.before versions.after pins.package"
        " pins.dependency pins.change pins.before pins.after",
    ),
    (
        f"diff {OLD} {NEW} {HERE} --pin nccl",
        0,
        "package dependency unknown history.from history.to history.pins",
    ),
    (f"calendar torch {HERE}", 0, "variant python platform retired last_complete days"),
    ("calendar --html page.html", 0, "html"),
    ("commits --repo clone", 0, "commits from to"),
    (f"commits --repo clone --date {NEW}", 0, "date nightly main"),
    (
        "commits --repo clone --contains main",
        0,
        "commit first_nightly nightly main first_installable",
    ),
    ("locate nccl", 0, "name root"),
    ("doctor", 1, "python torch pins problems.severity problems.message problems.fix"),
    (f"bisect start {ENDS}", 0, f"next steps_left {SET}"),
    (
        f"bisect start {ENDS} --bad {MIDDLE}",
        0,
        "last_good first_bad last_bad first_good skipped certain versions.before versions.after"
        " pins commits.before.nightly commits.after.main compare_url git_bisect steps logs",
    ),
    ("status --check", 0, "catalog"),
    ("probe --budget 1 --from 2024-01-01 --to 2024-02-01", 3, RUN),
    ("import nothing.txt", 2, ""),
    (f"resolve torch --date {ago(90)} {HERE}", 3, ""),
    (f"resolve torch --date {NEW} --variant cpu,cu130 --cuda nonsense", 2, ""),
    (
        f"create_requirements --start_date {OLD:%Y%m%d} --end_date {NEW:%Y%m%d} --packages torch"
        f" --output_dir out {HERE}",
        0,
        "",
    ),
    (
        "variants --gpu none --python 3.11 --platform linux",
        0,
        "variant architectures runs reason date retired last_suited auto",
    ),
    (f"download torch {NEW} {HERE}", 0, "path status size sha256 problem"),
    (f"download torch {ago(9)} {HERE}", 1, ""),
    ("export site", 0, ""),
    (
        "pin",
        0,
        "file changed written targets.variant targets.python targets.platform left_out diff",
    ),
    ("pin --dry-run", 0, "file changed written diff"),
    ("pin --check", 1, "file changed written diff"),
    (f"pin --date {ago(9)}", 1, ""),
    ("pin nothing.txt", 2, ""),
    ("cache", 0, ""),
    ("cache clear", 0, ""),
]


@pytest.fixture
def crawled(cli, index):
    for day in (OLD, MIDDLE, NEW, ago(1)):
        index.add(nightly(day, variant="cpu"), requires=[f"nccl==2.{day.day}"])
    cli("crawl --probe-budget 0")


def assert_has_fields(report, fields):
    for field in fields.split():
        value = report
        for name in field.split("."):
            value = value[0] if isinstance(value, list) else value
            assert name in value
            value = value[name]


def test_all_commands_are_offered(cli):
    assert len(OPTIONS) == 22
    assert set(OPTIONS) <= set(cli("--help").out.split())
    assert cli("--version").out == f"torch-nightlies {crawler.__version__}\n"
    cli("no-such-command", code=2)


@pytest.mark.parametrize("command", OPTIONS)
def test_commands_and_their_options(cli, command):
    """Arguments are read in order, so `--help` exits 0 only if what comes before it is taken."""
    choices = {**CHOICES, "--format": FORMATS.get(command, "text json")}
    options = ["--db", *OPTIONS[command].split(), *(["--format"] if choices["--format"] else [])]
    assert set(options) <= set(re.findall(r"(?<![\w-])--?[\w-]+", cli(f"{command} --help").out))
    for option in options:
        lacks_a_value = cli(f"{command} {option} --help", code=None).code != 0
        assert lacks_a_value == (option not in FLAGS.split()), option
        for choice in choices.get(option, "").split():
            cli(f"{command} {option} {choice} --help")


@pytest.mark.parametrize(("line", "code", "fields"), REPORTS, ids=range(len(REPORTS)))
def test_exit_codes_and_json_fields(cli, index, crawled, tmp_path, monkeypatch, line, code, fields):
    Path("urls.txt").write_text(index.url_of(nightly(OLD)))
    Path("requirements.txt").write_text(f"torch==2.9.0.dev{OLD:%Y%m%d}+cpu\n")
    monkeypatch.setenv("NCCL_DIR", str(tmp_path))
    if "clone" in line:
        clone = Repository(tmp_path / "clone")
        clone.cut(NEW, clone.commit("A change"))
    result = cli(f"{line} --format json", code=code)
    if fields or not code or line.startswith("query"):
        assert_has_fields(result.json, fields)


def test_formats_that_programs_read(cli, index, crawled):
    url, query = index.url_of(nightly(NEW, variant="cpu")), f"query --date {NEW}"
    assert cli(query).out == cli(f"{query} --format table").out
    assert cli(f"{query} --format urls").out == f"{url}\n"
    [row] = csv.DictReader(cli(f"{query} --format csv").out.splitlines())
    assert list(row)[: len(WHEEL.split())] == WHEEL.split()
    short = [sys.executable, "-m", "crawler.query", "--date", str(NEW)]
    assert subprocess.check_output(short, text=True) == cli(query).out
    resolve = f"resolve torch --date {NEW} {HERE}"
    assert f"torch @ {url}" in cli(resolve).out.splitlines()
    assert f"torch==2.9.0.dev{NEW:%Y%m%d}" in cli(f"{resolve} --format pins").out.splitlines()
    assert "torch" in tomllib.loads(cli(f"{resolve} --format uv").out)["tool"]["uv"]["sources"]
    assert f"{url}#sha256=" in cli(f"{resolve} --hashes --online").out
    assert cli("status").out == cli("status --format text").out


def test_names_of_written_files(cli, crawled, monkeypatch):
    cli(f"resolve torch --date {NEW} {HERE} --output-dir days")
    cli(f"resolve torch --date {NEW} {HERE} -o set.txt")
    cli(f"download torch {NEW} {HERE}")
    monkeypatch.setenv("CRAWLER_WHEELHOUSE", "from-variable")
    cli(f"download torch {NEW} {HERE}")
    cli(f"download torch {NEW} {HERE} --wheelhouse from-option")
    cli("export site")
    cli(f"bisect start {ENDS}")
    site = ("index.html", "cpu/links.html", "catalog.db", ".torch-nightlies-export")
    houses = ("wheelhouse", "from-variable", "from-option")
    for name in (
        f"days/requirements-{NEW}.txt",
        "set.txt",
        ".torch-bisect",
        *(f"site/{name}" for name in site),
        *(f"{house}/{nightly(NEW, variant='cpu')}" for house in houses),
    ):
        assert Path(name).exists(), name


def test_where_the_catalog_and_the_index_are(cli, index, crawled, tmp_path, monkeypatch, dead_url):
    def catalog(options=""):
        return cli(f"status --format json {options}").json["catalog"]

    cli("crawl --probe-budget 0 --db other.db")
    assert catalog("--db other.db") == str(tmp_path / "other.db")
    assert catalog() == os.environ["CRAWLER_DB"]
    monkeypatch.setenv("CRAWLER_INDEX_URL", dead_url)
    cli("crawl --probe-budget 0", code=2)
    cli(f"crawl --probe-budget 0 --index-url {index.url}")
    monkeypatch.delenv("CRAWLER_DB")
    assert Catalog().path == str(tmp_path / "data/torch-nightlies/catalog.db")
    monkeypatch.delenv("XDG_DATA_HOME")
    assert Catalog().path == str(tmp_path / ".local/share/torch-nightlies/catalog.db")


def test_run_and_its_cache(cli, delisted, tmp_path, monkeypatch):
    run = f"run torch=={version(UNLISTED, local='+cpu')} --"
    shown = cli(run, "python", "-c", "import torch; print(torch.__version__); exit(7)", code=7)
    assert shown.out == f"{version(UNLISTED, local='+cpu')}\n"
    cli(run, "no-such-program", code=127)
    Path("text").touch()
    cli(run, "./text", code=126)
    cli("run --no-such-option -- true", code=125)
    cli(f"run torch=={version(UNLISTED)} --variant nonsense -- true", code=125)
    monkeypatch.setenv("CRAWLER_CACHE_LIMIT", "1")
    cli(f"run torch {ago(LISTED)} --variant cpu -- true")
    [kept] = cli("cache --format json").json
    assert_has_fields(kept, "path wheels others last_used size")
    assert Path(kept["path"]).is_relative_to(tmp_path / "cache/torch-nightlies")
    assert cli("cache clear --format json").json == []
    assert not Path(kept["path"]).exists()


def test_revive(cli, delisted):
    revive = f"revive torch=={version(UNLISTED, local='+cpu')} --"
    links = cli(revive, "sh", "-c", 'echo "$PIP_FIND_LINKS"; echo "$UV_FIND_LINKS"; exit 7', code=7)
    assert ["http://127.0.0.1:" in line for line in links.out.splitlines()] == [True, True]
    cli(revive, "no-such-program", code=127)
    cli("revive --variant nonsense -- true", code=125)


def test_install(cli, delisted, env, monkeypatch):
    install = f"install torch {ago(LISTED)} --variant cpu --format json"
    plan = "python date variant changes.package changes.before changes.after others download_size"
    cli(install, code=2)
    assert_has_fields(cli(f"{install} --dry-run --python-exe", env.folder).json, plan)
    monkeypatch.setenv("VIRTUAL_ENV", str(env.folder))
    assert_has_fields(cli(install).json, f"{plan} doctor.torch doctor.pins doctor.problems")
    cli("doctor")


def test_bisect(cli, delisted):
    is_good = f"import torch; exit(torch.__version__ >= '{version(LISTED)}')"
    ends = f"--good {ago(LISTED + 1)} --bad {ago(LISTED)} --variant cpu"
    report = cli(f"bisect {ends} --format json --", "python", "-c", is_good).json
    assert (report["last_good"], report["first_bad"]) == (str(ago(LISTED + 1)), str(ago(LISTED)))
    assert report["certain"] is True
    assert_has_fields(report, "skipped versions pins commits compare_url git_bisect steps logs")


@pytest.mark.parametrize(("verdict", "first_bad"), [("good", NEW), ("bad", MIDDLE), ("skip", NEW)])
def test_bisect_by_hand(cli, crawled, verdict, first_bad):
    step = cli(f"bisect start {ENDS} --format json").json
    assert cli("bisect status --format json").json == step
    report = cli(f"bisect {verdict} --format json", code=None).json
    assert (report["first_bad"], report["certain"]) == (str(first_bad), False)


def test_the_paths_that_serve_answers(cli, delisted):
    cli("crawl --probe-budget 0")
    name = path_of(LISTED).rpartition("/")[2]
    with cli.start("serve --port 0") as server:
        try:
            base = server.stdout.readline().strip()
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+", base)
            for path, text in {
                "/": "<html",
                "/whl/nightly/": "torch",
                "/whl/nightly/cu128/": "torch",
                "/whl/nightly/cu128/torch/": name,
                f"/{ago(LISTED)}/cu128/torch/": name,
                "/cu128/links.html": name,
            }.items():
                with urllib.request.urlopen(base + path) as page:
                    assert text in page.read().decode(), path
        finally:
            server.terminate()


@pytest.mark.parametrize(("name", "expected"), SIGNATURES.items())
def test_public_signatures(name, expected):
    """New parameters are allowed at the end, if they have defaults."""
    parameters = inspect.signature(attrgetter(name)(crawler)).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in parameters]
    known = len([part for part in expected.split(", ") if part != "*"])
    assert str(inspect.Signature(bare[:known])) == f"({expected})"
    assert all(one.default is not one.empty for one in bare[known:])


def test_what_the_library_returns(cli, index, crawled):
    catalog, here = Catalog(cli.db), {"variant": "cpu", "python": "3.11", "platform": "linux"}
    [wheel] = catalog.query(date=str(NEW), package="torch", variant=["cpu"])
    assert isinstance(wheel, crawler.Wheel)
    assert (wheel.date, wheel.url) == (NEW, index.url_of(nightly(NEW, variant="cpu")))
    assert wheel.checked_at.utcoffset() == dt.timedelta(0)
    assert [one.date for one in catalog.query(start=OLD, end=NEW)] == [OLD, MIDDLE, NEW]
    assert (catalog.covers(ago(9)), catalog.covers(ago(90))) == (True, False)

    here["packages"] = "torch"
    found = catalog.resolve(NEW, **here)
    assert isinstance(found, crawler.WheelSet)
    assert (found.date, found.variant, found.python) == (NEW, "cpu", "3.11")
    assert (found.wheels, found.verified, found.find_links) == ((wheel,), True, ())
    assert found.choices == (crawler.Choice(wheel, found.choices[0].reason),)
    assert f"torch @ {wheel.url}\n" in found.requirements()
    assert catalog.resolve_latest(**here).date == ago(1)
    assert [one.date for one in catalog.resolve_range(MIDDLE, ago(9), **here)] == [MIDDLE, NEW]
    assert [one.date for one in catalog.resolve_last(10, **here)] == [NEW, ago(1)]

    diff = catalog.diff(OLD, NEW, **here)
    assert isinstance(diff, crawler.Diff)
    assert (diff.before, diff.after) == (OLD, NEW)
    [moved], [pin] = diff.versions, diff.pins
    assert (moved.package, moved.after) == ("torch", wheel.version)
    assert f"{OLD:%Y%m%d}" in moved.before
    assert (pin.package, pin.dependency, pin.change) == ("torch", "nccl", "moved")
    assert (pin.before, pin.after) == (f"==2.{OLD.day}", f"==2.{NEW.day}")

    for day, error in {
        ago(9): crawler.NotFoundError,
        ago(90): crawler.CannotTellError,
        "01/06/2023": crawler.InputError,
    }.items():
        with pytest.raises(error):
            catalog.resolve(day, **here)


def test_finding_a_library(tmp_path, monkeypatch):
    assert crawler.find_pkg_root("nccl", optional=True) is None
    with pytest.raises(crawler.NotFoundError):
        crawler.find_pkg_root("nccl")
    monkeypatch.setenv("NCCL_DIR", str(tmp_path / "nowhere"))
    with pytest.raises(crawler.InputError):
        crawler.find_pkg_root("nccl")
    monkeypatch.setenv("EP_NCCL_ROOT_DIR", str(tmp_path))
    monkeypatch.setenv("NVSHMEM_DIR", str(tmp_path))
    assert crawler.find_pkg_root("nccl") == str(tmp_path)
    for name in ("libnccl.so", "libnvshmem_host.so"):
        (tmp_path / name).touch()
    program = "from crawler import *; print(find_nccl_root(), find_nvshmem_root())"  # They cache.
    roots = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert roots.split() == [str(tmp_path)] * 2


def test_errors():
    codes = {"NotFoundError": 1, "InputError": 2, "CannotTellError": 3, "CrawlerError": 3}
    assert {name: getattr(crawler, name).exit_code for name in codes} == codes
    assert all(issubclass(getattr(crawler, name), crawler.CrawlerError) for name in codes)
    assert issubclass(crawler.InputError, ValueError)
    assert {*codes, *(name for name in SIGNATURES if "." not in name)} <= set(crawler.__all__)


def test_the_views(cli):
    cli("crawl", code=3)
    columns = "SELECT name FROM pragma_table_info(?)"
    assert [name for (name,) in cli.sql(columns, "wheels")] == WHEEL.split()
    details = [name for (name,) in cli.sql(columns, "wheel_details")]
    assert details[: len(DETAILS.split())] == DETAILS.split()
    assert Catalog().path == str(cli.db)
