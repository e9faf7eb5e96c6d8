"""Notes reach stderr once, --verbose adds requests and programs, and the library is silent."""

import logging
import re
import subprocess
import sys

import pytest
from aiohttp import web

from crawler.cli.main import COMMANDS, command_parser
from crawler.cli.output import logging_to_stderr
from crawler.model import log
from tests.support.days import ago
from tests.support.history import NEW
from tests.support.installers import INSTALLERS

CRAWL = "crawl --probe-budget 0"
RUN = f"run torch {ago(NEW)} --variant cpu"


def python(script):
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_verbose(name):
    assert "--verbose, -v" in command_parser(name)[0].format_help()


def test_a_note_is_shown_once_and_progress_each_time(capsys):
    with logging_to_stderr(log.INFO):
        for _ in range(2):
            log.info("100% a note")
            log.warning("of http://bob:secret@host/\nforged")
            log.progress("a step")
            log.debug("a detail")
    assert capsys.readouterr().err.splitlines() == [
        "100% a note",
        "Warning: of http://****@host/\\nforged",
        "a step",
        "a step",
    ]


def test_verbose_shows_each_request_with_its_answer(cli, index, delisted):
    usual, asked = index.fault, []
    index.fault = lambda request, path: asked.append(request.method) or usual(request, path)
    shown = re.findall(r"(?m)^(GET|HEAD) http://\S+ -> \d{3}", cli(f"{CRAWL} -v").err)
    assert asked
    assert sorted(shown) == sorted(asked)
    assert "GET" not in cli(CRAWL).err


def test_verbose_shows_retries_redirects_and_failures(cli, index, dead_url):
    moved = web.Response(status=302, headers={"Location": f"{dead_url}/x?token=secret"})
    answers = [web.Response(status=503), moved]
    index.fault = lambda *_: answers.pop(0) if answers else web.Response(status=404)
    said = cli(f"{CRAWL} --verbose --retries 1 --concurrency 1", code=3).err
    assert re.search(rf"(?m)^GET {index.url}\S* -> 503$", said)
    assert f"Retry 1 of GET {index.url}" in said
    assert f"-> 302, redirected to {dead_url}/x?****" in said
    assert re.search(rf"(?m)^GET {dead_url}/x\?\*+ -> \D", said)
    assert "secret" not in said


@pytest.mark.parametrize("installer", INSTALLERS)
def test_verbose_shows_the_installers_command_line(cli, delisted, installer):
    said = cli(f"{RUN} --installer {installer} -v -- true").err
    assert re.search(rf"(?m)^\$ .*{installer}.* install ", said)


def test_verbose_shows_the_command_line_of_git(cli, tmp_path):
    assert f"$ git -C {tmp_path} rev-parse" in cli("commits -v --repo", tmp_path, code=2).err


def test_a_quiet_crawl_keeps_its_notes_for_the_json(cli, index, delisted):
    line = "probe --state gone --format json"
    cli(CRAWL)
    said, quiet = cli(line), cli(f"{line} --quiet")
    [note] = said.json["notes"]
    assert note in said.err
    assert (quiet.json["notes"], quiet.err) == ([note], "")


def test_the_notes_of_a_query_follow_its_table(cli):
    with cli.start("query --date 2023-06-01", stderr=subprocess.STDOUT) as query:
        said = query.communicate()[0]
    assert said.index("No crawl has run yet") > said.rindex("dev20230601")


def test_the_library_is_silent_until_logging_is_configured(caplog):
    assert not python("from crawler.model import log; log.warning('a problem')").stderr
    caplog.set_level(logging.INFO, "crawler")
    log.info("of http://bob:secret@host/")
    log.debug("a detail")
    assert caplog.record_tuples == [("crawler", logging.INFO, "of http://****@host/")]


def test_a_lookup_and_a_cached_run_do_not_import_logging(cli, delisted):
    cli(CRAWL)
    cli(f"{RUN} -- true")
    with_a_note = "query --date 2023-06-01 --db never-crawled.db"
    for line in (f"query --date {ago(NEW)}", with_a_note, f"{RUN} -- true"):
        command = [sys.executable, "-X", "importtime", "-m", "crawler", *line.split()]
        imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert re.search(r"(?m)\| +crawler\.model\.log$", imported)
        assert not re.search(r"(?m)\| +logging$", imported)
