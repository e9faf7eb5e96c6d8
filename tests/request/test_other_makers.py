"""A build from another maker is named as such, and never taken for one of PyTorch's."""

from pathlib import Path

import pytest

from crawler.manifests.mentions import other_builds_in
from tests.support.days import ago
from tests.support.wheels import nightly

AMD = "2.10.0+rocm7.14.0a20261226"
DATED = f"2.9.0.dev{ago(2):%Y%m%d}+rocm7.0.0.lw.git125803b7"
WHEEL = f"torch-{AMD.replace('+', '%2B')}-cp311-cp311-linux_x86_64.whl"


@pytest.mark.parametrize(
    "text",
    [
        f"torch=={AMD}",
        f"[pip3] torch=={AMD}",
        f"torch            {AMD}",
        f"PyTorch version: {AMD}",
        f"Name: torch\nVersion: {AMD}",
        f'name = "torch"\nversion = "{AMD}"',
        f"torch @ http://127.0.0.1/v2/gfx120X-all/{WHEEL}",
        f"ARG TORCH_VERSION={AMD}",
    ],
)
def test_it_is_found_in_any_text(text):
    assert other_builds_in(text, ["torch"]) == [("torch", AMD, "AMD")]
    assert other_builds_in(f"# {text}".replace("\n", "\n# "), ["torch"]) == []


@pytest.mark.parametrize("version", [AMD, DATED])
@pytest.mark.parametrize(
    "line",
    [
        *(f"{name} torch==V" for name in ("query", "resolve", "install --python-exe env")),
        *(f"{name} -r requirements.txt" for name in ("query", "resolve", "download")),
        "query --date V",
        "resolve V",
        "run torch==V -- true",
        "run -r requirements.txt -- true",
        "bisect --good V --bad latest -- true",
        "pin --latest",
        "revive -- cat requirements.txt",
        "import requirements.txt",
    ],
)
def test_every_command_names_the_maker(cli, index, make_env, line, version):
    if "env" in line:
        make_env("env")
    Path("requirements.txt").write_text(text := f"torch=={version}\n")
    result = cli(line.replace("V", version), code=None)
    assert result.code in (2, 125)
    assert "built by AMD" in result.err
    assert not index.seen
    assert Path("requirements.txt").read_text() == text


def test_it_is_named_and_left_where_there_is_other_work(cli, index):
    index.add(nightly(ago(1)))
    cli("crawl --probe-budget 0")
    Path("requirements.txt").write_text(f"torch=={DATED}\n")
    assert "built by AMD" in cli("pin --check").err
    assert "built by AMD" in cli(f"query -r requirements.txt {ago(1)}").err
    Path("urls.txt").write_text(f"{index.url_of(nightly(ago(3)))}\n{index.url}rocm7.14/{WHEEL}")
    imported = cli("import urls.txt")
    assert "1 built by AMD" in imported.out + imported.err
