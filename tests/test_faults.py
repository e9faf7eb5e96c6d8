"""After any fault the catalog is sound, nothing is lost or falsely gone, and one clean run ends
where an undisturbed one does. `make test-long` runs these at full length."""

import asyncio
import gzip
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
import zipfile

import pytest
from aiohttp import web

from crawler import Catalog
from tests.support import wheels
from tests.support.days import ago
from tests.support.disk import full_at
from tests.support.generated import populate
from tests.support.standin import refusal

IS_LONG = bool(os.environ.get("CRAWLER_LONG_TESTS"))
KILLS_A_COMMAND = 25 if IS_LONG else 3
CRAWL = "crawl --probe-budget 700 --package torch"
PROBE = f"probe --package torch --from {ago(16)} --to {ago(4)}"
METADATA_FILES_READ = (
    "SELECT count(requires) FROM metadata WHERE id IN (SELECT sidecar_id FROM files)"
)
STATE = "SELECT path, state, sidecar_sha256 FROM wheel_details WHERE date > '2024-04' ORDER BY 1"


@pytest.fixture
def world(cli, index):
    """A catalog whose older wheels have since left the listing, above some it never saw."""
    small = {"variants": ("cpu", "cu130"), "pythons": ("cp311", "cp312")}
    populate(index, ago(1), 16, listed=10, **small)
    cli("crawl --probe-budget 0 --no-metadata")
    index.unlist(
        *(
            path
            for path in index.files
            if "dev" in path and path.split("dev")[1] < f"{ago(5):%Y%m%d}"
        )
    )
    index.freeze()
    shutil.copy(cli.db, "before.db")


def settled(cli, db):
    cli("crawl --probe-budget 0 --package torch --db", db)
    cli(f"{PROBE} --db", db)
    return cli.sql(STATE, db=db), cli.sql(METADATA_FILES_READ, db=db)


def assert_unharmed(cli, index):
    assert cli.sql("PRAGMA integrity_check") == [("ok",)]
    assert cli.sql("PRAGMA foreign_key_check") == []
    states = cli.states()
    assert set(cli.states("before.db")) <= set(states) <= set(index.files)
    assert "gone" not in states.values()


def assert_recovers(cli, index):
    assert_unharmed(cli, index)
    index.fault = lambda *_: None
    assert settled(cli, cli.db) == settled(cli, shutil.copy("before.db", "undisturbed.db"))


async def _misbehave(request, kind):
    if kind in (500, 503, 429):
        return web.Response(status=kind)
    if kind == "trickle" and request.method == "GET":
        response = web.StreamResponse()
        await response.prepare(request)
        for _ in range(50):
            await response.write(b" ")
            await asyncio.sleep(0.05)
    elif kind != "reset":
        await asyncio.sleep(5)
    request.transport.abort()
    return refusal()


@pytest.mark.usefixtures("world")
@pytest.mark.parametrize("seed", range(5 if IS_LONG else 1))
def test_a_third_of_requests_fail(cli, index, seed):
    chance = random.Random(seed)
    kinds = [500, 503, 429, "reset", "stall", "trickle"]
    index.fault = lambda request, _: (
        _misbehave(request, chance.choice(kinds)) if chance.random() < 1 / 3 else None
    )
    for command in (f"{CRAWL} --probe-budget 250", f"{PROBE} --budget 250"):
        assert cli(f"{command} --timeout 0.1 --retries 2", code=None).code in (0, 3)
    assert len(index.asked("HEAD")) > 100
    assert_recovers(cli, index)


@pytest.mark.usefixtures("world")
def test_a_redirect_loop(cli, index):
    def fault(request, path):
        return (
            web.Response(status=302, headers={"Location": request.raw_path})
            if "cp312" in path
            else None
        )

    index.fault = fault
    assert "redirect loop" in cli(CRAWL, code=3).err
    assert_recovers(cli, index)


@pytest.mark.usefixtures("world")
@pytest.mark.parametrize("after", [20, 90, 180])
def test_a_block_halfway_through_probing(cli, index, after):
    heads = itertools.count()
    index.fault = lambda request, _: (
        refusal() if request.method == "HEAD" and next(heads) > after else None
    )
    assert "control wheel" in cli(PROBE, code=3).err
    assert_recovers(cli, index)


def kill_during(process, chance, has_begun):
    """Counted from when it begins its real work, since starting Python takes most of a run."""
    while process.poll() is None and not has_begun():
        time.sleep(0.001)
    time.sleep(chance.uniform(0, chance.choice([0.005, 0.05, 0.4])))
    process.send_signal(chance.choice([signal.SIGKILL] * 2 + [signal.SIGTERM, signal.SIGINT]))
    return process.communicate(timeout=60)[1]


@pytest.mark.usefixtures("world")
@pytest.mark.parametrize(
    "command", [CRAWL, PROBE, "import theirs.db"], ids=["crawl", "probe", "import"]
)
def test_kills_at_random_moments(cli, index, tmp_path, command):
    expected = settled(cli, shutil.copy("before.db", "theirs.db"))
    chance = random.Random(command[:5])
    journal = tmp_path / "catalog.db-journal"
    for _ in range(KILLS_A_COMMAND):
        journal.unlink(missing_ok=True)  # An empty one can be left, and would bring the kill early.
        shutil.copy("before.db", cli.db)
        with cli.start(command) as process:
            assert "Traceback" not in kill_during(process, chance, journal.exists)
        assert len(Catalog().query(last=3)) > 0  # A reader copes with the journal left behind.
        assert_unharmed(cli, index)
        assert settled(cli, cli.db) == expected


def test_kills_during_migration(cli, tmp_path):
    chance = random.Random(0)
    (tmp_path / "urls").write_text(f"https://host.example/whl/nightly/{wheels.nightly(ago(1))}")
    for number in range(KILLS_A_COMMAND):
        db = tmp_path / f"{number}.db"
        with cli.start("import urls --db", db) as process:
            while process.poll() is None and not db.exists():
                time.sleep(0.0005)
            time.sleep(chance.uniform(0, 0.02))
            process.kill()
        assert len(Catalog(db).query(end="2024-12-31")) == 434
        cli("import urls --db", db)
        assert cli.sql("SELECT count(*) FROM wheels", db=db) == [(435,)]
        assert cli.sql("PRAGMA integrity_check", db=db) == [("ok",)]


@pytest.mark.usefixtures("world")
def test_a_full_disk(cli, index):
    size = cli.db.stat().st_size
    with cli.start(PROBE, preexec_fn=full_at(size)) as process:
        [message] = process.communicate()[1].splitlines()
    assert (process.returncode, str(cli.db) in message) == (3, True)
    assert_recovers(cli, index)


@pytest.mark.usefixtures("world")
def test_a_second_writer_is_refused_and_readers_go_on(cli, index, tmp_path):
    arrived, release = threading.Event(), threading.Event()

    async def hold():
        arrived.set()
        await asyncio.to_thread(release.wait, 60)

    index.fault = lambda request, _: (
        hold() if request.method == "HEAD" and not release.is_set() else None
    )
    with cli.start(CRAWL) as first:
        assert arrived.wait(60)
        for second in (CRAWL, PROBE, "import before.db"):
            assert "Another writer" in cli(second, code=3).err
        release.set()
        answers = {len(Catalog().query(last=3))}
        while first.poll() is None:
            answers.add(len(Catalog().query(last=3)))
    assert (first.returncode, len(answers)) == (0, 1)
    assert_recovers(cli, index)


def run_measured(line):
    """The exit code, stderr, and the peak memory in MB of a command."""
    script = (
        "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]);"
        " print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
    )
    command = [sys.executable, "-c", script, sys.executable, "-m", "crawler", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    return (
        done.returncode,
        done.stderr,
        int(done.stdout.split()[-1]) / (1e6 if sys.platform == "darwin" else 1e3),
    )


@pytest.mark.parametrize("compressed", [True, False])
@pytest.mark.parametrize(("suffix", "code"), [("torch/", 3), (".metadata", 0)])
def test_oversized_bodies_are_refused_in_little_memory(index, compressed, suffix, code):
    index.add(wheels.nightly(ago(1)))
    block = b"<a>" * 2**18

    async def endless(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for _ in range(400):
            await response.write(block)
        return response

    bomb = compressed and gzip.compress(block * 200, 1)

    def fault(request, path):
        if (path.endswith(suffix) and not path.startswith("cu1")) or path.endswith(".metadata"):
            return (
                web.Response(body=bomb, headers={"Content-Encoding": "gzip"})
                if bomb
                else endless(request)
            )
        return None

    index.fault = fault
    returned, message, megabytes = run_measured("crawl --probe-budget 0")
    assert (returned, "past the limit" in message) == (code, True)
    assert megabytes < 120


@pytest.mark.parametrize("part", ["directory", "member"])
def test_oversized_zip_parts_are_refused_in_little_memory(cli, index, tmp_path, part):
    path = wheels.nightly(ago(1))
    with zipfile.ZipFile(
        tmp_path / "big.whl", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.writestr(
            "torch-1.dist-info/METADATA", b" " * (150 * 2**20 if part == "member" else 1)
        )
        for number in range(300 if part == "directory" else 0):
            archive.writestr(f"{number:x>60000}", "")
    index.add(path, metadata_file=False, content=(tmp_path / "big.whl").read_bytes())
    cli("crawl --probe-budget 0")
    target = "--variant cu130 --python 3.11 --platform linux"
    returned, message, megabytes = run_measured(f"resolve torch --latest {target} --online")
    assert (returned, "is past" in message) == (0, True)
    assert megabytes < 120
