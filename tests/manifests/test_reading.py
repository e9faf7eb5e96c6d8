"""A requirements file means to us what it means to pip, whose own parser is the judge."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.markers import Marker
from pip._internal.req.req_file import RequirementsFileParser, get_line_parser

from crawler.manifests.markers import none_of
from crawler.manifests.requirements import logical_lines
from crawler.manifests.requirements_file import is_requirements, read_requirements
from crawler.manifests.user_text import decode
from crawler.model.errors import InputError
from crawler.model.settings import Settings
from tests.support.requirements import ENCODINGS, VARIABLES, written

REQUIREMENTS = [
    "six",
    "Six [a, b] >=1,<2 ; python_version > '3' and os_name != \"a b\"",
    "torch (==2.9.0.dev20250101+cu128)",
    "torch==${V}",
    "acme @ https://bob:${PASSWORD}@corp.example/acme-1-py3-none-any.whl#sha256=00",
    f"six==1 --hash=sha256:{'0' * 64} --hash sha256:{'1' * 64}",
    "six -C 'a=b c' --pre",
    "./project[extra]",
    "-e ./project",
    "--editable='./my project'",
]
OPTIONS = [
    "-i https://corp.example/repo/nightly/simple",
    "--index-url=https://bob:${PASSWORD}@corp.example/simple",
    '--extra-index "https://wheels.example/nightly"',
    "-fhttps://corp.example/links",
    "--find-links 'https://corp.example/more'",
    "--trusted-host corp.example",
    "--pre",
    "--no-index",
    "${OPTIONS}",
]
INCLUDES = ["-r {}", "-r{}", "--requirement='{}'", '-c "{}"', "--constraint {}", "--pre -r {}"]


def files(*others):
    lines = st.sampled_from(REQUIREMENTS) | st.lists(
        st.sampled_from(OPTIONS), min_size=1, max_size=3, unique=True
    ).map(" ".join)
    if others:
        lines |= st.builds(str.format, st.sampled_from(INCLUDES), st.sampled_from(others))
    return st.builds(str.encode, written(st.lists(lines, max_size=6)), st.sampled_from(ENCODINGS))


def as_pip_reads(name, constraint=False):
    """The requirements, and the options that take effect."""
    found = set()
    parser = RequirementsFileParser(SimpleNamespace(), get_line_parser(None))
    for line in parser.parse(name, constraint):
        options = line.opts
        if line.requirement:
            own = repr((options.hashes, options.config_settings))
            found.add((line.requirement.strip(), line.is_editable, line.constraint, own))
            continue
        found |= {("extra", url) for url in options.extra_index_urls}
        found |= {("links", url) for url in options.find_links[:1]}
        found |= {("trusted", host) for host in options.trusted_hosts}
        found |= {(flag,) for flag in ("pre", "no_index") if getattr(options, flag)}
        found |= {("index",)} if options.index_url else set()
    return found


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)


@given(files("${DIR}/a.txt", "b.txt"), files("../b.txt"), files())
def test_what_we_pass_on_means_to_pip_what_the_files_did(top, a, b):
    Path("sub").mkdir(exist_ok=True)
    for name, data in {"top.txt": top, "sub/a.txt": a, "b.txt": b}.items():
        Path(name).write_bytes(data)
    assert is_requirements(decode(top).text)
    lines = read_requirements("top.txt").lines
    for name, is_constraint in (("r.txt", False), ("c.txt", True)):
        own = "\n".join(line.text for line in lines if line.is_constraint == is_constraint)
        assert VARIABLES["PASSWORD"] not in own
        Path(name).write_text(own)
    assert as_pip_reads("r.txt") | as_pip_reads("c.txt", True) == as_pip_reads("top.txt")


@given(st.text("a #\\\r\n\t\f", max_size=30))
def test_lines_are_joined_as_pip_joins_them_and_know_their_place(text):
    from pip._internal.req.req_file import preprocess

    lines = list(logical_lines(text))
    assert [line.text for line in lines if line.text] == [line for _, line in preprocess(text)]
    assert "".join(text[line.start : line.end] for line in lines) == text
    for line in lines:
        assert "".join(text[i] for piece in line.pieces for i in piece).startswith(line.text)


def test_a_file_reached_as_constraints_and_then_as_requirements_is_installed():
    Path("base.txt").write_text("six\n")
    lines = read_requirements("r.txt", "-c base.txt\n-r base.txt\n").lines
    assert [(line.text, line.is_constraint) for line in lines] == [("six", True), ("six", False)]


def test_only_pytorchs_and_the_catalogs_own_indexes_are_left_out(caplog):
    others = [
        "--index-url https://corp.example/repo/nightly/simple",
        "--extra-index-url https://wheels.example/nightly",
        "--extra-index-url https://pytorch.org.example/whl/nightly/cpu",
    ]
    own = [os.environ["CRAWLER_INDEX_URL"] + "cpu", "https://download.pytorch.org/whl/cu128"]
    caplog.set_level("INFO", "crawler")
    text = "\n".join([*others, f"--pre -i {own[0]}", f"--extra-index-url={own[1]}"])
    read = read_requirements("r.txt", text, settings=Settings())
    assert [line.text for line in read.lines] == [*others, "--pre"]
    assert [url in note for url, note in zip(own, caplog.messages, strict=True)] == [True, True]


def test_a_declared_encoding_is_obeyed():
    Path("r.txt").write_bytes("# -*- coding: latin-1 -*-\n./räder\n".encode("latin-1"))
    assert [line.text for line in read_requirements("r.txt").lines] == ["./räder"]
    Path("r.txt").write_bytes("./räder\n".encode("latin-1"))
    with pytest.raises(InputError, match="not UTF-8"):
        read_requirements("r.txt")


COMPARISONS = [
    *(f"python_version {operator} '3.11'" for operator in ("<", "<=", ">", ">=", "==", "!=", "~=")),
    'sys_platform == "linux"',
    "'win' in sys_platform",
    "sys_platform not in 'a or (darwin'",
]


@given(
    st.recursive(
        st.sampled_from(COMPARISONS),
        lambda part: st.builds(
            str.format, st.sampled_from(["{} and {}", "{} or {}", "({}) and ({})"]), part, part
        ),
        max_leaves=6,
    )
)
def test_the_opposite_of_a_marker(marker):
    for python in ("3.10", "3.11", "3.12", "4.0"):
        for system in ("linux", "win32", "darwin"):
            machine = {"python_version": python, "sys_platform": system}
            assert Marker(none_of(marker)).evaluate(machine) != Marker(marker).evaluate(machine)
