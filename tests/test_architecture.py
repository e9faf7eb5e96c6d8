"""The pages for contributors quote only paths and names that exist."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest

from crawler.cli.main import COMMANDS

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "crawler"
ARCHITECTURE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")


def definitions(body):
    for node in body:
        if isinstance(node, ast.Assign):
            yield from map(ast.unparse, node.targets)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        if isinstance(node, ast.ClassDef):
            yield from (f"{node.name}.{member}" for member in definitions(node.body))
        elif getattr(node, "name", "") == "__init__":
            yield from (name.removeprefix("self.") for name in definitions(node.body))


@cache
def names_in(path):
    return set(definitions(ast.parse(path.read_bytes()).body))


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_every_quoted_path_exists(page):
    quoted = re.findall(r"`([\w.]+/[\w./]*)`", (ROOT / "docs" / page).read_text(encoding="utf-8"))
    assert quoted
    assert [p for p in quoted if not ((PACKAGE / p).exists() or (ROOT / p).exists())] == []


def test_every_quoted_name_is_defined():
    modules = list(PACKAGE.rglob("*.py"))
    known = {*COMMANDS, *(module.name for module in modules)}.union(*map(names_in, modules))
    assert set(re.findall(r"`([\w.]+)`", ARCHITECTURE)) - known == set()


def test_a_name_is_in_the_file_that_the_page_gives():
    places = re.findall(r"`([\w.]+)`\sin\s`([\w/]+\.py)`", ARCHITECTURE)
    assert places
    assert [(name, path) for name, path in places if name not in names_in(PACKAGE / path)] == []


def test_every_folder_is_on_the_map():
    folders = {module.parent.name for module in PACKAGE.glob("*/__init__.py")}
    assert [folder for folder in folders if f"`{folder}/`" not in ARCHITECTURE] == []
