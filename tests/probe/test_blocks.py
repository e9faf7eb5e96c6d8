"""A refusal is evidence only when a block cannot explain it, and any can be revised."""

import pytest
from aiohttp import web

from crawler import Catalog
from tests.support import blocks
from tests.support.days import ago
from tests.support.standin import refusal
from tests.support.wheels import nightly

LIST = "crawl --probe-budget 0 --no-metadata"
RANGE = f"--package torch --from {ago(70)} --to {ago(61)}"


def paths(days):
    return [
        nightly(ago(back), variant=variant, tags=f"{python}-{python}-win_amd64")
        for back in days
        for variant in ("cpu", "cu130")
        for python in ("cp311", "cp312")
    ]


LISTED, LEFT, NEVER_SEEN = paths(range(1, 21)), paths(range(21, 61)), paths(range(61, 71))
BLOCKS = {
    "flaky": lambda index: blocks.at_random(0.3),
    "rarely flaky": lambda index: blocks.at_random(0.08),
    "some URLs": lambda index: blocks.by_url(0.3),
    "one folder": lambda index: blocks.refusing(lambda path: path.startswith("cu130/")),
    "behind a cache": blocks.behind_a_cache,
    "another server's refusal": lambda index: (
        lambda _, path: (
            web.Response(status=403, text="No", content_type="text/html")
            if path in (*LEFT, *NEVER_SEEN)
            else None
        )
    ),
}


@pytest.fixture(autouse=True)
def wheels_that_left(cli, index):
    index.add(*LISTED, *LEFT)
    index.add(*NEVER_SEEN, listed=False)
    cli(LIST)
    cli(f"probe --date {ago(5)} --package torch")  # So that a cache has served some controls.
    index.unlist(*LEFT)


@pytest.mark.parametrize("block", BLOCKS)
def test_no_live_wheel_is_called_gone(cli, index, block):
    index.fault = BLOCKS[block](index)
    assert "block" in cli("crawl --no-metadata", code=3).err
    assert "gone" not in cli.states().values()


@pytest.mark.parametrize("block", BLOCKS)
def test_no_probed_day_is_called_empty(cli, index, block):
    index.fault = BLOCKS[block](index)
    cli(f"probe {RANGE}", code=3)
    assert not any(Catalog().covers(ago(back)) for back in range(61, 71))
    index.fault = lambda *_: None
    cli(f"probe {RANGE}")
    assert set(NEVER_SEEN) <= set(cli.states())


def test_one_dead_link_among_the_controls_is_no_block(cli, index):
    index.fault = blocks.refusing(lambda path: path in (LISTED[0], LEFT[0]))
    for _ in range(3):
        cli("crawl --no-metadata")
    assert cli.states()[LEFT[0]] == "gone"


def test_a_flake_seen_late_takes_back_the_runs_refusals(cli, index):
    """One wheel is refused at every try while each control passes, by bad luck."""
    flakes = ["once guessing has begun"]

    def is_blocked(path):
        has_begun = NEVER_SEEN[0] in index.asked("HEAD")
        return path == LEFT[0] or (path in LISTED and has_begun and flakes and flakes.pop())

    index.fault = blocks.refusing(is_blocked)
    assert "and then answered" in cli("crawl --no-metadata", code=3).err
    assert cli.states()[LEFT[0]] == "unchecked"


def test_a_redirect_to_a_url_signed_for_get(cli, index):
    def fault(request, path):
        if "signed" in request.query:
            return refusal() if request.method == "HEAD" else None
        if path in LEFT:
            return web.Response(status=302, headers={"Location": f"{request.raw_path}?signed"})
        return None

    index.fault = fault
    cli("crawl --no-metadata")
    assert {cli.states()[path] for path in LEFT} == {"unlisted"}


def test_gone_wheels_are_asked_again_ever_more_rarely_and_come_back(cli, index):
    for path in LEFT:
        del index.files[path]
    asked = []
    for number in range(9):
        index.seen.clear()
        cli("crawl --no-metadata")
        asked += [number] if LEFT[0] in index.asked("HEAD") else []
    assert asked == [0, 1, 3, 7]
    index.add(*LEFT, listed=False)
    for _ in range(7):
        cli("crawl --no-metadata")
    assert {cli.states()[path] for path in LEFT} == {"unlisted"}


def test_time_brings_a_recheck_too(cli, index, clock):
    del index.files[LEFT[0]]
    for _ in range(4):
        cli("crawl --no-metadata")
    index.add(LEFT[0], listed=False)
    clock.set(5)
    cli("crawl --no-metadata")
    assert cli.states()[LEFT[0]] == "unlisted"


def test_a_block_that_no_check_can_see_is_undone_by_later_crawls(cli, index):
    index.fault = blocks.refusing(NEVER_SEEN.__contains__)
    cli(f"probe {RANGE}")
    cli(f"query {RANGE}", code=1)
    index.fault = lambda *_: None
    cli("crawl")
    assert set(NEVER_SEEN) <= set(cli.states())
