"""What released programs rely on. Entries may be added, and never changed or removed."""

import inspect
from operator import attrgetter

import pytest

import crawler
from crawler import Catalog
from crawler.cli.main import command_parser
from tests.support.days import ago
from tests.support.repository import Repository
from tests.support.wheels import nightly

DAYS = "--date --from --to --last --latest"
TARGET = "--variant --cuda --python --platform"
NETWORK = "--index-url --concurrency --retries --timeout --quiet -q"
OPTIONS = {
    "crawl": f"--package --variant --cuda --probe-budget --no-metadata --switch-index {NETWORK}",
    "query": f"{DAYS} --package {TARGET} --state",
    "status": "--max-age",
    "probe": f"{DAYS} --package {TARGET} --state --budget --recheck {NETWORK}",
    "import": "",
    "resolve": f"{DAYS} --package {TARGET} --output-dir --strict --online --index-url",
    "create_requirements": (
        f"--start_date --end_date --packages --output_dir {TARGET} --online --index-url"
    ),
    "diff": f"--package {TARGET} --pin --online --index-url",
    "locate": "--lib --python-exe",
    "doctor": "--python-exe",
    "bisect": (
        f"--good --bad --find-fix {TARGET} --with --requirements --repeat --timeout --on-timeout"
        " --installer --work-dir --restart --index-url"
    ),
    "commits": f"--repo --date --contains --package {TARGET} --online --index-url",
    "calendar": f"{DAYS} --package {TARGET} --html",
}
FORMATS = {"query": "table json csv urls", "resolve": "requirements json uv"}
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
    "Choice": "wheel, reason",
    "Wheel": ", ".join(WHEEL.split()),
    "WheelSet": "date, variant, python, platform, choices, verified, warnings",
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
]


@pytest.mark.parametrize("command", OPTIONS)
def test_commands_and_their_options(command):
    parser, _ = command_parser(command)
    actions = {name: action for action in parser._actions for name in action.option_strings}
    assert {"--db", "--format", "--help", *OPTIONS[command].split()} <= set(actions)
    default, *others = FORMATS.get(command, "text json").split()
    assert actions["--format"].default == default
    assert set(others) <= set(actions["--format"].choices)


@pytest.mark.parametrize(("line", "code", "fields"), REPORTS, ids=range(len(REPORTS)))
def test_exit_codes_and_json_fields(cli, index, tmp_path, monkeypatch, line, code, fields):
    for day in (OLD, MIDDLE, NEW, ago(1)):
        index.add(nightly(day, variant="cpu"), requires=[f"nccl==2.{day.day}"])
    (tmp_path / "urls.txt").write_text(index.url_of(nightly(OLD)))
    monkeypatch.setenv("NCCL_DIR", str(tmp_path))
    if "clone" in line:
        clone = Repository(tmp_path / "clone")
        clone.cut(NEW, clone.commit("A change"))
    cli("crawl --probe-budget 0")
    report = cli(f"{line} --format json", code=code).json
    for field in fields.split():
        value = report
        for name in field.split("."):
            value = value[0] if isinstance(value, list) else value
            assert name in value
            value = value[name]


@pytest.mark.parametrize(("name", "expected"), SIGNATURES.items())
def test_public_signatures(name, expected):
    """New parameters are allowed at the end, if they have defaults."""
    parameters = inspect.signature(attrgetter(name)(crawler)).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in parameters]
    known = len([part for part in expected.split(", ") if part != "*"])
    assert str(inspect.Signature(bare[:known])) == f"({expected})"
    assert all(one.default is not one.empty for one in bare[known:])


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
