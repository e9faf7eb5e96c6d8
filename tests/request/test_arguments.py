"""Taking what people paste."""

import re
import subprocess
from itertools import product
from pathlib import Path
from urllib.parse import quote, unquote

import pytest

from crawler import Catalog
from tests.support import wheels
from tests.support.days import ago
from tests.support.history import HERE, MACHINES, NEW, OLD, PYTHON, TAGS, path_of, version
from tests.support.repository import Repository
from tests.support.wheels import nightly

pytestmark = pytest.mark.usefixtures("delisted")
TORCH, VISION = path_of(OLD), path_of(OLD, "torchvision")
PIN = f"torch=={version(OLD, local='+cu128')}"


def urls(result):
    return [unquote(url).partition("/nightly/")[2] for url in re.findall(r"@ (\S+)", result.out)]


@pytest.mark.parametrize(
    "what",
    [
        [PIN],
        [f"torch=={version(OLD)}", "--variant", "12.8"],
        [TORCH.partition("/")[2]],
        [f"https://elsewhere.example/whl/nightly/{quote(TORCH)}"],
        ["-r", "report.txt"],
    ],
    ids=["pin", "no local part", "file name", "URL", "report"],
)
def test_an_exact_pin_needs_no_search(cli, index, what):
    Path("report.txt").write_text(f"PyTorch version: {version(OLD, local='+cu128')}", "utf-16")
    assert "--online" in cli("resolve", *what, code=3).err
    assert urls(cli("resolve --online --strict", *what))[0] == TORCH
    assert len(index.seen) <= 60
    assert [w["filename"] for w in cli("query --format json", *what).json] == [TORCH[6:]]


@pytest.mark.parametrize(
    ("what", "variants", "tags"),
    [
        (f"{PIN} --python {PYTHON}", ["cu128"], TAGS[:2]),
        (f"{PIN} --python {PYTHON},3.10 --platform {MACHINES[0]}", ["cu128"], TAGS[::2]),
        (f"{PIN} --python {PYTHON} --platform linux,windows", ["cu128"], TAGS[:2]),
        (
            f"torch=={version(OLD)} --python {PYTHON} --platform {MACHINES[0]}",
            ["cpu", "cu128"],
            [HERE],
        ),
    ],
    ids=["any platform", "two Pythons", "two platforms", "any variant"],
)
def test_one_file_of_a_pin_does_not_pass_for_all_of_them(cli, what, variants, tags):
    cli(f"resolve {PIN} --online")
    assert "There may be more" in cli(f"query {what}").err
    result = cli(f"query {what} --online --format json")
    assert {unquote(wheel["url"]).partition("/nightly/")[2] for wheel in result.json} == {
        path_of(OLD, "torch", *series) for series in product(variants, tags)
    }
    assert "There may be more" not in result.err


@pytest.mark.parametrize("machine", [MACHINES[0], "linux", "windows"])
def test_a_pin_is_looked_up_for_one_target_in_few_requests(cli, index, machine):
    result = cli(f"query {PIN} --python {PYTHON} --platform {machine} --online --format json")
    assert len(result.json) == 1
    assert "There may be more" not in result.err
    assert len(index.seen) <= 60


def test_a_pin_that_was_never_built_is_a_quick_and_lasting_no(cli, index):
    line = f"resolve {PIN.replace('2.9.0', '2.7.0')}"
    assert "no such wheel" in cli(f"{line} --online", code=1).err
    assert len(index.seen) <= 60
    cli(line, code=1)


def test_a_files_tags_are_the_default_target(cli):
    windows = path_of(OLD, tags="cp310-cp310-win_amd64")
    assert urls(cli("resolve --online", windows.partition("/")[2])) == [windows]


def test_each_pin_keeps_its_own_day_and_torch_gives_the_sets(cli, index):
    later = path_of(OLD - 1, "torchvision")
    index.add(later, requires=[f"torch=={version(OLD)}"], listed=False)
    freeze = f"torchvision=={version(OLD - 1, 'torchvision')}\ntriton==3.1.0+gitccccccc3\n{PIN}\n"
    Path("freeze.txt").write_text(freeze)
    result = cli("resolve -r freeze.txt --online")
    assert f"nightly of {ago(OLD)}" in result.out
    assert urls(result) == [TORCH, later, f"pytorch_triton-3.4.0+gitaaaaaaa1-{HERE}.whl"]
    found = cli("query -r freeze.txt --format json").json
    assert {wheel["date"] for wheel in found} == {str(ago(OLD)), str(ago(OLD - 1))}


def test_only_metadata_rules_a_companion_out(cli):
    other = f"torchvision=={version(OLD + 1, 'torchvision')}"
    assert "pins torch==" in cli(f"resolve {PIN} {other} --online", code=1).err


@pytest.mark.parametrize(
    ("words", "names"),
    [
        (f"{PIN} --variant cpu", ("cu128", "cpu")),
        (f"{PIN} torchvision=={version(OLD, 'torchvision', '+cpu')}", ("cu128", "cpu")),
        (f"{PIN} torch=={version(NEW)}", (version(OLD), version(NEW))),
        (f"{PIN} --date {ago(NEW)}", (str(ago(OLD)), str(ago(NEW)))),
    ],
)
def test_a_contradiction_names_both_sides(cli, words, names):
    assert all(name in cli(f"resolve {words}", code=2).err for name in names)


def test_variant_chooses_among_a_files_and_markers_among_its_lines(cli):
    Path("two.txt").write_text(f"{PIN}\ntorch=={version(NEW, local='+cpu')}\n")
    cli("resolve -r two.txt", code=2)
    assert urls(cli("resolve -r two.txt --variant cpu --online")) == [path_of(NEW, variant="cpu")]
    lines = f'{PIN} ; platform_system == "Linux"\ntorch=={version(NEW)} ; sys_platform == "darwin"'
    Path("marked.txt").write_text(lines)
    assert urls(cli("resolve -r marked.txt --online"))[0] == TORCH


def test_standard_input_and_a_text_with_no_nightly(cli):
    with cli.start("resolve -r - --online", stdin=subprocess.PIPE) as process:
        assert quote(TORCH) in process.communicate(f"N=dev{ago(OLD):%Y%m%d} # no pin\n{PIN}")[0]
    Path("stable.txt").write_text("torch>=2.9.0\n")
    assert "names no PyTorch nightly" in cli("resolve -r stable.txt", code=2).err


def test_a_far_day_is_probed_online(cli):
    line = f"resolve torch torchvision {ago(OLD)} --variant cu128 --online --strict"
    assert urls(cli(line))[:2] == [TORCH, VISION]


@pytest.mark.parametrize("release", ["2.9.0.dev", "2.9.dev", "--date 2.9", "torch==2.9.*"])
def test_a_base_version_is_its_last_nightly(cli, index, release):
    between = product(range(9, 38), TAGS)
    index.add(*(path_of(back, variant="cpu", tags=tags) for back, tags in between), listed=False)
    result = cli(f"resolve torch {release} --variant cpu --online")
    assert urls(result) == [path_of(20, variant="cpu")]
    assert "only approximates" in result.err
    assert Catalog().resolve("2.9", variant="cpu", packages="torch").date == ago(20)


def test_the_edge_of_the_data_is_not_a_releases_last_day(cli):
    cli(f"resolve {PIN} --online")
    assert "--online" in cli("resolve 2.9.0.dev --variant cu128", code=3).err


def test_latest_and_a_range_of_versions(cli):
    cli("crawl --probe-budget 0")
    assert urls(cli("resolve torch latest --variant cpu")) == [path_of(1, variant="cpu")]
    assert urls(cli(f"resolve torch<{version(3)} --variant cpu")) == [path_of(4, variant="cpu")]
    assert cli(f"diff {ago(2)} latest --variant cpu --package torch --format json").json[
        "to"
    ] == str(ago(1))


def test_an_imported_pin_is_a_starting_point_for_the_next_crawl(cli):
    Path("freeze.txt").write_text(f"six==1.0\n{PIN}\n")
    assert cli("import freeze.txt --format json").json[0]["pins"] == 1
    assert cli.states() == {}
    cli("crawl")
    assert cli.states()[TORCH] == "unlisted"


def test_a_commit_leads_to_its_nightly(cli, tmp_path):
    built = wheels.commit_of(path_of(NEW))
    assert "--online" in cli(f"commits {built}", code=3).err
    assert cli(f"commits {built[:9].upper()} --online --format json").json["date"] == str(ago(NEW))
    clone = Repository(tmp_path / "clone")
    inner, main = clone.commit("A change"), clone.commit("Another")
    for back in (3, 2):
        clone.cut(ago(back), main)
    assert cli(f"commits {inner} --repo clone --format json").json["date"] == str(ago(3))
    assert cli(f"commits {main} --format json").json["dates"] == [str(ago(3)), str(ago(2))]
    cli("commits main", code=2)


def test_a_release_does_not_end_where_one_python_does(cli, index):
    for back in range(3, 50):
        for python in ("cp39", "cp310") if back >= 40 else ("cp310",):
            tags = f"{python}-{python}-manylinux_2_28_x86_64"
            path = nightly(
                ago(back), base="2.9.0" if back >= 25 else "2.10.0", variant="cpu", tags=tags
            )
            index.add(path, listed=back < 8)
    cli(f"query torch==2.9.0.dev{ago(45):%Y%m%d}+cpu --python 3.9 --platform linux --online")
    assert f"last nightly, of {ago(25)}" in cli("query torch 2.9.dev --online").err
