import subprocess
import sys
import tomllib

import pytest
from uv import find_uv_bin

from crawler import CannotTellError, Catalog, InputError, NotFoundError
from tests.support.days import ago
from tests.support.standin import html
from tests.support.wheels import nightly, parts

CRAWL = "crawl --probe-budget 0"
TARGET = "--variant cu130 --python 3.11 --platform linux"
LINUX = "cp311-cp311-manylinux_2_28_x86_64"
TRITON = f"triton-3.6.0+gitabc-{LINUX}.whl"
TRITON_PIN = 'triton==3.6.0+gitabc; platform_system == "Linux" and python_version != "3.13t"'


def torch(back, **naming):
    return nightly(ago(back), **naming)


def vision(back, **naming):
    return nightly(ago(back), "torchvision", "0.24.0", **naming)


def pin(back):
    return [f"torch==2.9.0.dev{ago(back):%Y%m%d}"]


def chosen(result, index):
    lines = [line for line in result.out.splitlines() if not line.startswith("#")]
    by_url = {index.url_of(path): path for path in index.files}
    return [by_url[line.partition(" @ ")[2]] for line in lines]


@pytest.fixture
def week(cli, index):
    """Day 3's torchvision pins day 4's torch, and day 4 has none of its own."""
    index.add(TRITON)
    index.add(*map(torch, range(1, 7)), requires=[TRITON_PIN])
    for back, pinned in {1: 1, 2: 2, 3: 4, 5: 5, 6: 6}.items():
        index.add(vision(back), requires=pin(pinned))
    cli(CRAWL)


def day_behind(index):
    index.add(TRITON, torch(1))
    index.add(torch(2), requires=[TRITON_PIN])
    index.add(vision(2), requires=pin(3))
    index.add(vision(1), requires=pin(2))
    return "3.11", "linux", [torch(2), vision(1), TRITON]


def pin_by_python(index):
    other = "cp312-cp312-manylinux_2_28_x86_64"
    index.add(torch(2), torch(2, tags=other))
    index.add(vision(2), vision(1, tags=other), requires=pin(2))
    index.add(vision(2, tags=other), requires=pin(3), metadata_file=False)
    return "3.12", "linux", [torch(2, tags=other), vision(1, tags=other)]


def windows(index):
    tags = "cp311-cp311-win_amd64"
    index.add(TRITON)
    index.add(torch(2), torch(2, tags=tags), requires=[TRITON_PIN])
    index.add(vision(2), vision(2, tags=tags), requires=[f"{pin(2)[0]}+cu130"])
    return "3.11", "windows", [torch(2, tags=tags), vision(2, tags=tags)]


def different_tags(index):
    index.add(torch(2))
    index.add(vision(2, tags="cp311-cp311-linux_x86_64"), requires=pin(2))
    return "3.11", "linux", [torch(2), vision(2, tags="cp311-cp311-linux_x86_64")]


def threading(python):
    def scenario(index):
        tags = {p: f"cp313-cp{p.replace('.', '')}-manylinux_2_28_x86_64" for p in ("3.13", "3.13t")}
        index.add(*(torch(2, tags=both) for both in tags.values()))
        index.add(*(vision(2, tags=both) for both in tags.values()), requires=pin(2))
        return python, "linux", [torch(2, tags=tags[python]), vision(2, tags=tags[python])]

    return pytest.param(scenario, id=python)


def abi3(index):
    index.add(torch(2))
    index.add(*(vision(2, tags=f"cp3{n}-abi3-linux_x86_64") for n in (9, 12)), requires=pin(2))
    return "3.11", "linux", [torch(2), vision(2, tags="cp39-abi3-linux_x86_64")]


def no_metadata_file(index):
    index.add(TRITON, metadata_file=False)
    index.add(torch(2), requires=[TRITON_PIN], metadata_file=False)
    index.add(vision(2), requires=pin(2), metadata_file=False)
    return "3.11", "linux", [torch(2), vision(2), TRITON]


def install_command(installer, python, platform):
    version = python.removesuffix("t")
    if installer == "uv":
        triple = "x86_64-manylinux_2_28" if platform == "linux" else "x86_64-pc-windows-msvc"
        options = f"--python-version {version} --python-platform {triple}"
        return [find_uv_bin(), "pip", "install", "--python", sys.executable, *options.split()]
    tags = ["win_amd64"] if platform == "windows" else ["manylinux_2_28_x86_64", "linux_x86_64"]
    options = [f"--python-version={version}", f"--abi=cp{python.replace('.', '')}"]
    options += [f"--platform={tag}" for tag in tags]
    # pip evaluates markers for this machine whatever the target, so it must not follow them.
    options += ["--no-deps" if platform == "windows" else "--only-binary=:all:"]
    return [sys.executable, "-m", "pip", "install", *options]


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize(
    "scenario",
    [
        day_behind,
        pin_by_python,
        windows,
        different_tags,
        threading("3.13"),
        threading("3.13t"),
        abi3,
        no_metadata_file,
    ],
)
def test_the_output_installs_unedited(cli, index, tmp_path, scenario, installer):
    python, platform, expected = scenario(index)
    cli(CRAWL)
    target = f"--variant cu130 --python {python} --platform {platform}"
    result = cli(f"resolve torch torchvision --date {ago(2)} {target} --online --strict")
    assert chosen(result, index) == expected
    if (installer, python) == ("uv", "3.13t"):
        pytest.skip("uv installs for a free-threaded Python only from one")
    (tmp_path / "r.txt").write_text(result.out)
    command = [*install_command(installer, python, platform), "--target", "site", "-r", "r.txt"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    installed = {path.name for path in (tmp_path / "site").glob("*.dist-info")}
    assert installed == {"{}-{}.dist-info".format(*parts(path)) for path in expected}


@pytest.mark.usefixtures("week")
def test_no_set_names_the_blocker_and_the_nearest_days(cli):
    result = cli(f"resolve torch torchvision --date {ago(3)} {TARGET}", code=1)
    assert result.out == ""
    assert f"torchvision 0.24.0.dev{ago(3):%Y%m%d}+cu130 pins {pin(4)[0]}" in result.err
    assert f"{ago(4)} before, {ago(2)} after" in result.err


@pytest.mark.usefixtures("week")
def test_the_date_is_that_of_the_first_package(cli, index):
    result = cli(f"resolve torchvision --date {ago(3)} {TARGET}")
    assert chosen(result, index) == [vision(3), torch(4), TRITON]


@pytest.mark.usefixtures("week")
def test_an_uncovered_day_gives_a_probe_command_that_settles_it(cli):
    line = f"resolve torch --date {ago(9)} {TARGET}"
    [advice] = [row for row in cli(line, code=3).err.splitlines() if row.startswith("Try: ")]
    cli(advice.removeprefix("Try: torch-nightlies "))
    cli(line, code=1)


@pytest.mark.usefixtures("week")
def test_a_gone_wheel_is_never_used(cli, index):
    del index.files[torch(2)]
    cli("crawl --probe-budget 20")
    assert "is gone" in cli(f"resolve torch --date {ago(2)} {TARGET}", code=1).err


def test_without_metadata_dates_are_matched_and_it_says_so(cli, index):
    index.add(torch(1), vision(1))
    cli(f"{CRAWL} --no-metadata")
    line = f"resolve torch torchvision --date {ago(1)} {TARGET}"
    result = cli(line)
    assert chosen(result, index) == [torch(1), vision(1)]
    assert "unverified" in result.err
    assert "unverified" in result.out
    assert "--online" in cli(f"{line} --strict", code=3).err


def test_a_triton_whose_page_was_never_read_is_not_called_missing(cli, index):
    index.add(TRITON)
    index.add(torch(1), requires=[TRITON_PIN])
    cli(f"{CRAWL} --package torch")
    line = f"resolve torch --date {ago(1)} {TARGET}"
    assert "crawl --package triton" in cli(line, code=3).err
    assert chosen(cli(f"{line} --online"), index) == [torch(1), TRITON]


def test_only_what_lives_on_this_index_is_followed(cli, index):
    text, data = (
        nightly(ago(1), "torchtext", variant="cpu"),
        nightly(ago(2), "torchdata", variant="cpu", tags="py3-none-any"),
    )
    index.add(data, "nvidia_nccl_cu13-2.29.0-py3-none-any.whl")
    index.add(
        torch(1), requires=["nvidia-nccl-cu13==2.29.0", "triton==3.1.0", 'x==1+y; extra == "z"']
    )
    index.add(text, requires=[f"torchdata==2.9.0.dev{ago(2):%Y%m%d}", *pin(1)])
    cli(CRAWL)
    result = cli(f"resolve torch torchtext --date {ago(1)} {TARGET}")
    assert chosen(result, index) == [torch(1), text, data]


def test_a_day_with_two_base_versions_uses_the_one_that_fits(cli, index):
    index.add(torch(1), torch(1, base="2.10.0"))
    index.add(vision(1), requires=pin(1))
    cli(CRAWL)
    assert chosen(cli(f"resolve torch --date {ago(1)} {TARGET}"), index) == [
        torch(1, base="2.10.0")
    ]
    assert chosen(cli(f"resolve torch torchvision --date {ago(1)} {TARGET}"), index)[0] == torch(1)


def test_requires_python_is_honoured(cli, index):
    index.add(torch(1), requires=["Requires-Python: >=3.12"])
    cli(CRAWL)
    assert "needs Python >=3.12" in cli(f"resolve torch --date {ago(1)} {TARGET}", code=1).err


def test_text_from_the_index_adds_no_line_or_option(cli, index):
    index.add(torch(1), requires=["x==1\n --extra-index-url https://other.example \\", "\x1b[2J"])
    cli(CRAWL)
    result = cli(f"resolve torch --date {ago(1)} {TARGET}")
    assert chosen(result, index) == [torch(1)]
    assert "index-url" not in result.out
    assert "unverified" in result.out


@pytest.mark.usefixtures("week")
def test_json_gives_reasons_and_uv_a_fragment_that_locks(cli, index, tmp_path):
    line = f"resolve torch torchvision --date {ago(4)} {TARGET} --format"
    assert [wheel["reason"] for wheel in cli(f"{line} json").json["wheels"]] == [
        f"built on {ago(4)}",
        f"built on {ago(3)}, and pins {pin(4)[0]}",
        "torch pins triton==3.6.0+gitabc",
    ]
    fragment = cli(f"{line} uv").out
    assert tomllib.loads(fragment)["tool"]["uv"]["sources"]["triton"] == {
        "url": index.url_of(TRITON)
    }
    assert tomllib.loads(fragment)["project"]["requires-python"] == "==3.11.*"
    project = fragment.replace("[project]", '[project]\nname = "mine"\nversion = "1"')
    (tmp_path / "pyproject.toml").write_text(project.replace("==3.11.*", ">=3.11"))
    subprocess.run([find_uv_bin(), "lock", "--python", sys.executable], check=True)
    assert "3 wheels, 0 new" in cli("import uv.lock").out


@pytest.mark.usefixtures("week")
def test_a_range_writes_a_file_a_day_and_lists_the_rest(cli, tmp_path):
    result = cli(f"resolve torch torchvision --last 7 {TARGET} --output-dir out")
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == [f"requirements-{ago(back)}.txt" for back in (6, 5, 4, 2, 1)]
    assert f"Skipped {ago(7)}" in result.err
    assert f"Skipped {ago(3)}" in result.err
    single = cli(f"resolve torch torchvision --date {ago(1)} {TARGET}").out
    assert (tmp_path / "out" / names[-1]).read_text() == single


def test_latest_for_several_targets_and_a_retired_variant(cli, index, tmp_path):
    other = "cp312-cp312-manylinux_2_28_x86_64"
    index.add(torch(30), torch(31), torch(31, tags=other), torch(1, variant="cpu"))
    cli(CRAWL)
    result = cli(f"resolve torch --latest {TARGET} --python 3.12 --output-dir out")
    assert f"{ago(31)}: 31 days old" in result.err
    assert "cu130 looks retired" in result.err
    assert len(list((tmp_path / "out").glob(f"requirements-{ago(31)}-*.txt"))) == 2


@pytest.mark.usefixtures("week")
def test_the_library():
    catalog = Catalog()
    target = {
        "variant": "13.0",
        "python": "3.11",
        "platform": "linux",
        "packages": ["torch", "torchvision"],
    }
    found = catalog.resolve(ago(4), **target)
    assert [wheel.date for wheel in found.wheels] == [ago(4), ago(3), None]
    assert found.verified
    assert [s.date for s in catalog.resolve_last(3, **target)] == [ago(2), ago(1)]
    assert catalog.resolve_range(ago(4), ago(3), **target) == [found]
    with pytest.raises(NotFoundError):
        catalog.resolve(ago(3), **target)
    with pytest.raises(CannotTellError):
        catalog.resolve(ago(30), **target)
    with pytest.raises(CannotTellError):
        catalog.resolve_range(ago(30), ago(20), **target)
    assert catalog.resolve_range(ago(3), ago(3), **target) == []


def test_create_requirements_needs_no_earlier_step(cli, index, tmp_path):
    tags = "cp38-cp38-linux_x86_64"
    triton = f"pytorch_triton-2.0.0+abc-{tags}.whl"
    names = ("torch", "torchvision", "torchtext")
    days = {
        back: [nightly(ago(back), n, variant="cu113", tags=tags) for n in names]
        for back in (0, 1, 2)
    }
    index.add(triton, *(path for paths in days.values() for path in paths))
    index.add(days[1][0], requires=["pytorch-triton==2.0.0+abc"])
    line = f"create_requirements --start_date {ago(1):%Y%m%d} --output_dir out"
    assert "--online" in cli(line, code=3).err
    cli(f"{line} --online")
    [file] = (tmp_path / "out").iterdir()
    assert file.name == f"requirements-{ago(1)}.txt"
    assert file.read_text().splitlines() == [index.url_of(path) for path in (*days[1], triton)]
    assert "exists already" in cli(line, code=2).err


@pytest.mark.usefixtures("week")
def test_create_requirements_says_which_options_to_pass(cli):
    days = f"--start_date {ago(5):%Y%m%d} --end_date {ago(3):%Y%m%d}"
    result = cli(f"create_requirements {days} --output_dir out", code=1)
    assert "--variant, --python, --platform and --packages" in result.err


def test_a_later_companion_with_unread_metadata_leaves_the_day_open(cli, index):
    index.add(torch(3), vision(4))
    index.add(vision(1), requires=pin(3), metadata_file=False)
    cli(CRAWL)
    line = f"resolve torch torchvision --date {ago(3)} {TARGET}"
    assert "--online" in cli(line, code=3).err
    assert chosen(cli(f"{line} --online"), index) == [torch(3), vision(1)]


def test_latest_says_what_it_could_not_judge(cli, index):
    index.add(torch(2))
    index.add(torch(1), metadata_file=False)
    cli(CRAWL)
    assert f"{ago(1)} may have one too" in cli(f"resolve torch --latest {TARGET} --strict").err
    assert "probe" in cli(f"resolve torch --latest --to {ago(9)} {TARGET}", code=3).err


def test_a_plain_triton_pin_is_not_met_with_some_commit(cli, index):
    index.add(TRITON)
    index.add(torch(1), requires=["triton==3.6.0"])
    cli(CRAWL)
    assert chosen(cli(f"resolve torch --date {ago(1)} {TARGET}"), index) == [torch(1)]


@pytest.mark.usefixtures("week")
@pytest.mark.parametrize(("days", "code"), [("--latest", 3), (f"--date {ago(3)}", 1)])
def test_a_python_with_no_builds_is_told_which_have(cli, days, code):
    shown = cli(f"resolve {days} --variant cu130 --python 3.19 --platform linux", code=code).err
    assert "There are builds for Python 3.11" in shown


def test_a_marker_that_a_target_cannot_answer_leaves_the_set_unverified(cli, index):
    index.add(TRITON)
    index.add(torch(1), requires=['triton==3.6.0+gitabc; platform_release >= "5.0"'])
    cli(CRAWL)
    assert "unverified" in cli(f"resolve torch --date {ago(1)} {TARGET}").out
    cli(f"resolve torch --date {ago(1)} {TARGET} --strict", code=3)


def test_a_package_without_nightlies_is_a_known_no(cli, index):
    index.add(torch(1), TRITON)
    index.root_links.append("numpy")
    index.pages["numpy/"] = html("https://other.example/numpy-2.0-py3-none-any.whl")
    cli(CRAWL)
    for line in (f"resolve torch numpy {TARGET}", "query triton", "query numpy"):
        assert "no dated builds" in cli(f"{line} --date {ago(1)}", code=1).err


@pytest.mark.parametrize(("age", "called_out"), [(2, False), (40, True)])
def test_a_narrow_catalog_calls_out_a_variant_that_stopped(cli, index, age, called_out):
    index.add(torch(age))
    cli(f"{CRAWL} --variant cu130")
    assert ("retired" in cli(f"resolve torch --latest {TARGET}").err) == called_out


@pytest.mark.usefixtures("week")
def test_a_file_left_for_a_day_that_went_is_pointed_out(cli, index):
    line = f"resolve torch --last 3 {TARGET} --output-dir out"
    assert "earlier run" not in cli(line).err
    del index.files[torch(2)]
    cli("crawl --probe-budget 20")
    assert f"requirements-{ago(2)}.txt is left from an earlier run" in cli(line).err


def test_a_top_level_wheel_of_another_variant_is_not_used(cli, index):
    index.add(torch(2), torch(1, variant="cu126").removeprefix("cu126/"))
    cli(CRAWL)
    assert chosen(cli(f"resolve torch --latest {TARGET}"), index) == [torch(2)]


def test_a_wheel_that_was_seen_beats_one_that_is_only_on_record(cli, index, tmp_path):
    index.add(torch(1))
    cli(CRAWL)
    (tmp_path / "urls").write_text(index.url_of(torch(1, base="2.10.0")))
    cli("import urls")
    assert chosen(cli(f"resolve torch --date {ago(1)} {TARGET}"), index) == [torch(1)]


def test_a_companion_is_found_across_two_weeks_of_outage(cli, index):
    index.add(torch(15))
    index.add(vision(1), requires=pin(15))
    cli(CRAWL)
    result = cli(f"resolve torch torchvision --date {ago(15)} {TARGET}")
    assert chosen(result, index) == [torch(15), vision(1)]


@pytest.mark.parametrize(("silence", "retired"), [(14, False), (15, True)])
def test_a_variant_is_retired_only_after_two_weeks(cli, index, silence, retired):
    index.add(torch(1 + silence), *(torch(back, variant="cpu") for back in range(1, 20)))
    cli(CRAWL)
    assert ("retired" in cli(f"resolve torch --latest {TARGET}").err) == retired
    [row] = cli(f"calendar torch {TARGET} --format json").json
    assert row["retired"] == retired


@pytest.mark.usefixtures("week")
def test_the_library_gives_the_latest_and_checks_names_as_the_commands_do():
    target = {"python": "3.11", "platform": "linux", "packages": "torch,torchvision"}
    assert Catalog().resolve_latest(variant="cu130", **target).date == ago(1)
    with pytest.raises(CannotTellError):
        Catalog().resolve_latest(variant="cu118", **target)
    for call in (Catalog().resolve, Catalog().covers):
        with pytest.raises(InputError, match="Did you mean cpu"):
            call(ago(1), variant="cpuu")
