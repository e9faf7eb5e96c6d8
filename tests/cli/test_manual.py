"""The manual and the public surface stay in step with the code."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import crawler
from crawler.cli.main import COMMANDS, command_parser

ROOT = Path(__file__).parents[2]
DOCS = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def sections():
    parts = re.split(r"^## `?(.+?)`?\n", (ROOT / "docs/commands.md").read_text(), flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_and_option_is_documented(command):
    manual = sections()
    shared = "".join(text for title, text in manual.items() if title not in COMMANDS)
    documented = set(re.findall(r"--[\w-]+", manual[command] + shared))
    options = {o for a in command_parser(command)[0]._actions for o in a.option_strings}
    assert {option for option in options if option.startswith("--")} <= documented


@pytest.mark.parametrize("command", COMMANDS)
def test_help_ends_with_an_example_that_parses(cli, command):
    shown = cli(f"{command} --help").out
    assert ("--format" in shown) == (command not in ("run", "revive", "serve"))
    example, _, _ = shown.splitlines()[-1].partition(" -- ")
    program, name, *arguments = example.removesuffix(" --").split()
    assert (program, name) == ("torch-nightlies", command)
    command_parser(command)[0].parse_args(arguments)
    assert f"\n  {command} " in cli("--help").out


def test_every_public_name_is_documented():
    manual = (ROOT / "docs/library.md").read_text()
    methods = [name for name in vars(crawler.Catalog) if not name.startswith("_")]
    assert all(getattr(crawler, name) for name in crawler.__all__)
    assert [name for name in (*crawler.__all__, *methods) if f"`{name}" not in manual] == []


def test_the_views_are_documented(cli, index):
    cli("crawl", code=3)
    manual = (ROOT / "docs/catalog.md").read_text()
    columns = cli.sql("SELECT name FROM pragma_table_info('wheel_details')")
    assert [name for (name,) in columns if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_a_mistyped_command_gets_a_suggestion(cli):
    assert "Did you mean resolve?" in cli("reslove", code=2).err


def test_the_demo_runs_and_says_that_it_is_simulated():
    demo = [sys.executable, "-m", "tests.support.demo"]
    shown = subprocess.run(demo, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert shown.startswith("SIMULATED")
    assert "triton @ http://127.0.0.1" in shown
