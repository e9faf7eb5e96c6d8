"""Coverage ends where the evidence ends, never at the clock."""

from crawler import Catalog
from tests.support.days import ago
from tests.support.wheels import nightly

LIST = "crawl --probe-budget 0"
TARGET = "--variant cu130 --python 3.11 --platform linux"


def builds(days, package="torch", **naming):
    return [nightly(ago(back), package, **naming) for back in days]


def covered(most=200, **selection):
    return [back for back in range(-5, most) if Catalog().covers(ago(back), **selection)]


def test_a_stale_index_covers_no_later_day_and_later_crawls_fill_the_hole(cli, index):
    index.add(*builds(range(100, 110)))
    assert "looks stale" in cli(f"{LIST} --quiet").err
    assert covered() == list(range(103, 110))
    cli("crawl")
    shown = cli(f"query --date {ago(90)}", code=3).err
    assert f"no build since {ago(100)}" in shown
    assert "Try:" not in shown
    index.add(*builds(range(10, 110)), listed=False)
    index.add(*builds(range(1, 10)))
    assert cli("crawl --quiet").err == ""
    assert len(cli.states()) == 109


def test_a_wheel_may_be_listed_two_days_late(cli, index):
    index.add(*builds(range(6)), *builds([5], variant="cpu"))
    cli(LIST)
    assert "may still arrive" in cli(f"query --date {ago(2)} --variant cpu", code=3).err
    cli(f"query --date {ago(3)} --variant cpu", code=1)


def test_a_page_that_stands_still_covers_nothing_new(cli, index, clock):
    index.add(*builds(range(6)))
    cli(LIST)
    for day in (1, 2, 9):
        clock.set(day)
        index.add(f"torch-{day}-py3-none-any.whl")  # Its ETag changes all the same.
        cli(LIST)
    assert covered(9) == [3, 4, 5]


def test_a_clock_that_is_ahead_covers_nothing_and_keeps_nothing_fresh(cli, index, clock):
    index.add(*builds(range(1, 9)))
    clock.set(3000)
    cli("crawl")
    clock.set(0)
    assert min(covered()) > 3
    cli("status --max-age 1d", code=3)
    cli(f"import {cli.db} --db other.db")
    assert not Catalog("other.db").covers(ago(0))
    cli("crawl")
    cli("status --max-age 1d")
    assert cli.sql("SELECT 1 FROM wheel_details WHERE checked_at > ?", str(ago(-1))) == []


def test_a_clock_that_is_behind_stops_the_crawl(cli, index, clock):
    index.add(*builds(range(1, 9)))
    cli(LIST)
    clock.set(-400)
    assert "clock" in cli("crawl", code=3).err
    assert set(cli.states().values()) == {"listed"}


def test_names_that_cannot_be_read_leave_their_days_in_doubt(cli, index):
    labelled = [path.replace(".whl", "-cuda13.0.whl") for path in builds(range(4, 9))]
    index.add(*builds([1, 10, 12]), *labelled)
    assert f"{ago(8)} to {ago(4)}" in cli("crawl --quiet").err
    cli(f"probe --date {ago(6)}")
    assert "cannot read" in cli(f"query --date {ago(6)}", code=3).err
    cli(f"query --date {ago(11)}", code=1)


def test_a_date_in_the_future_is_set_aside(cli, index):
    index.add(*builds([1]), nightly("2062-12-20", base="2.16.0"))
    assert "dated in the future" in cli(LIST).err
    assert list(cli.states()) == builds([1])


def test_a_page_that_lacks_many_links_covers_no_new_day(cli, index, clock):
    cpu = builds(range(-6, 9), variant="cpu")
    index.add(*builds(range(9)), *cpu[6:])
    cli(LIST)
    clock.set(6)
    index.add(*builds(range(-6, 0)))
    index.add(*cpu, listed=False)
    assert "lacks many wheels" in cli(LIST).err
    assert covered(9) == list(range(3, 9))


def test_a_package_that_stopped_long_ago_is_a_known_no_since(cli, index):
    index.add(*builds([1]), *builds([40], "torchtext"), *builds([8, 12], "torchaudio"))
    cli(LIST)
    cli(f"query torchtext --date {ago(5)}", code=1)
    cli(f"query torchaudio --date {ago(5)}", code=3)
    cli("crawl")
    cli(f"query torchaudio --date {ago(5)}", code=1)


def test_a_companion_of_an_uncovered_next_day_may_fit(cli, index):
    index.add(*builds([1]), *builds([1], "torchvision"))
    index.add(*builds([40]), listed=False)
    index.add(
        *builds([39], "torchvision"), requires=[f"torch==2.9.0.dev{ago(40):%Y%m%d}"], listed=False
    )
    cli(f"probe --date {ago(40)} {TARGET}")
    line = f"resolve torch torchvision --date {ago(40)} {TARGET}"
    assert f"does not cover {ago(39)}" in cli(line, code=3).err
    assert f"dev{ago(39):%Y%m%d}" in cli(f"{line} --online").out


def test_an_import_retires_no_variant(cli, index, tmp_path):
    paths = nightly("2025-06-06", variant="cu128"), nightly("2025-07-01", variant="cu129")
    (tmp_path / "urls").write_text("\n".join(map(index.url_of, paths)))
    cli("import urls")
    line = "resolve torch --latest --variant cu128 --python 3.11 --platform linux"
    assert "retired" not in cli(line).err
    index.add(*builds(range(1, 30)))
    cli(LIST)
    assert "its last day is not known" in cli(line).err


def test_a_suggested_probe_of_a_sampled_range_makes_progress(cli, index):
    index.add(*builds([1]))
    line = "query torch --from 2020-01-01 --to 2020-01-31"
    for _ in range(5):
        if (result := cli(line, code=None)).code == 3:
            cli(result.err.rpartition("Try: torch-nightlies ")[2])
    assert result.code == 1
