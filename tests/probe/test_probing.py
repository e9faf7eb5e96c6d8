import pytest
from aiohttp import web

from crawler import Catalog
from tests.support.days import ago, between
from tests.support.standin import html, refusal
from tests.support.wheels import nightly

LIST = "crawl --probe-budget 0 --no-metadata"
CONTROL, LEFT, PURGED = (nightly(ago(n)) for n in (1, 2, 3))


@pytest.fixture
def two_left(cli, index):
    index.add(CONTROL, LEFT, PURGED)
    cli(LIST)
    index.unlist(LEFT)
    del index.files[PURGED]


@pytest.fixture
def history(cli, index):
    """Five days listed, and forty before them that are not."""
    paths = [
        nightly(ago(n), tags=f"{p}-{p}-win_amd64") for n in range(1, 46) for p in ("cp311", "cp312")
    ]
    index.add(*paths[:10])
    index.add(*paths[10:], listed=False)
    return paths


@pytest.mark.usefixtures("two_left")
def test_probing_settles_states(cli):
    cli("crawl --probe-budget 1000")
    assert cli.states() == {CONTROL: "listed", LEFT: "unlisted", PURGED: "gone"}
    [built_in] = Catalog().query(date="2023-06-01")
    assert built_in.state == "gone"
    assert built_in.checked_at.date() >= ago(1)


@pytest.mark.usefixtures("two_left")
def test_a_later_purge_is_noticed(cli, index):
    cli("crawl --probe-budget 100")
    del index.files[LEFT]
    cli("crawl --probe-budget 100")
    assert cli.states()[LEFT] == "gone"


@pytest.mark.usefixtures("two_left")
def test_gone_holds_until_a_probe_succeeds(cli, index):
    cli("crawl --probe-budget 50")
    index.add(PURGED)
    cli(LIST)
    assert cli.states()[PURGED] == "gone"
    cli("crawl --probe-budget 50")
    assert cli.states()[PURGED] == "listed"


def test_wheels_on_a_frozen_page_are_probed(cli, index):
    kept, purged = (nightly(day, variant="cu121") for day in ("2024-11-11", "2024-11-12"))
    index.add(CONTROL)
    index.add(kept, listed=False)
    index.root_links.append("cu121")
    index.pages |= {"cu121/": html("torch/"), "cu121/torch/": index.listing([kept, purged])}
    cli("crawl --probe-budget 20 --no-metadata")
    assert cli.states() == {CONTROL: "listed", kept: "listed", purged: "gone"}


@pytest.mark.usefixtures("two_left")
@pytest.mark.parametrize(
    "answer",
    [
        lambda path: refusal(),
        lambda path: web.Response(status=500) if path in (LEFT, PURGED) else None,
        lambda path: web.Response(text="Sign in", content_type="text/html"),
        lambda path: web.Response(body=b"yes to everything"),
    ],
)
def test_answers_that_prove_nothing_record_nothing(cli, index, answer):
    index.fault = lambda request, path: answer(path) if request.method == "HEAD" else None
    cli("crawl --probe-budget 60", code=3)
    assert cli.states() == {CONTROL: "listed", LEFT: "unchecked", PURGED: "unchecked"}


@pytest.mark.usefixtures("two_left")
def test_a_short_block_between_two_good_checks_erases_nothing(cli, index):
    index.fault = lambda _, path: (
        refusal() if path == LEFT and index.asked("HEAD").count(LEFT) == 1 else None
    )
    cli("crawl --probe-budget 50", code=3)
    assert cli.states() == {CONTROL: "listed", LEFT: "unlisted", PURGED: "unchecked"}


def test_a_block_midway_drops_its_refusals_and_the_next_run_recovers(cli, index, history):
    index.fault = lambda request, _: (
        refusal() if request.method == "HEAD" and len(index.asked("HEAD")) > 30 else None
    )
    assert "control wheel" in cli("probe --last 45", code=3).err
    assert not Catalog().covers(ago(45))
    index.fault = lambda *_: None
    cli("probe --last 45")
    assert set(cli.states()) == set(history)


@pytest.mark.parametrize("budget", [1, 2, 3, 7, 40])
def test_the_budget_is_a_hard_cap_that_includes_retries(cli, index, history, budget):
    def fault(request, _):
        number = len(index.asked("HEAD"))
        if request.method == "HEAD" and number % 5 == 0:
            request.transport.abort()
        return web.Response(status=503) if request.method == "HEAD" and number % 3 == 0 else None

    index.fault = fault
    assert "run it again" in cli(f"probe --last 45 --budget {budget} --retries 9", code=3).err
    # Kept back to confirm refusals: a survey, the two folders' controls and one spare.
    reserve = min(max(1, budget // 10) + 3, budget // 2)
    assert budget - reserve <= len(index.asked("HEAD")) <= budget


def test_small_runs_add_up_and_a_repeat_asks_nothing(cli, index, history):
    codes = [
        cli(f"probe --from {ago(50)} --to {ago(4)} --budget 40", code=None).code for _ in range(40)
    ]
    assert codes[0] == 3
    assert codes[-1] == 0
    assert set(cli.states()) == set(history)
    index.seen.clear()
    cli(f"probe --from {ago(50)} --to {ago(4)}")
    assert index.asked("HEAD") == []


def test_crawls_deepen_newest_first_and_stop_when_history_runs_out(cli, index, history):
    cli("crawl --probe-budget 490 --no-metadata")
    found = set(cli.states())
    assert history[10] in found
    assert history[-1] not in found
    cli("crawl")
    assert set(cli.states()) == set(history)
    index.seen.clear()
    cli("crawl")
    cli("crawl")
    index.seen.clear()
    cli("crawl")  # Every refusal has been asked again by now, and rests.
    assert all(p in history or "+cu1" in p or "dev1970" in p for p in index.asked("HEAD"))
    assert not any("cu130" in p for p in set(index.asked("HEAD")) - set(history) if "dev2" in p)


def test_probed_not_found_and_recheck(cli, index, history):
    late = nightly(ago(50), tags="cp311-cp311-win_amd64")
    selection = f"--date {ago(50)} --variant cu130 --python 3.11"
    cli(f"probe {selection}")
    assert "Probed, not found" in cli(f"query {selection}", code=1).err
    cli(f"query --date {ago(50)} --variant cu130", code=3)
    index.add(late, listed=False)
    cli(f"probe {selection}")
    assert late not in cli.states()
    cli(f"probe {selection} --recheck")
    assert cli.states()[late] == "unlisted"


def test_today_is_not_settled(cli, index, history):
    cli("probe --date today")
    cli("query --date today", code=3)
    index.add(nightly(ago(0), tags="cp311-cp311-win_amd64"), listed=False)
    cli("probe --date today")
    cli("query --date today")


def test_a_far_date_on_a_new_catalog(cli, index):
    wanted = set()
    for package, listed, base, tag in [
        ("torch", "2.13.0", "2.7.0", "manylinux_2_28_x86_64"),
        ("torchvision", "0.28.0", "0.22.0", "linux_x86_64"),
        ("torchaudio", "2.11.0", "0.14.0", "linux_x86_64"),
    ]:
        index.add(nightly(ago(1), package, listed))
        wanted.add(nightly("2025-01-15", package, base, "cu124", f"cp311-cp311-{tag}"))
    index.add(*wanted, listed=False)
    cli("probe --date 2025-01-15 --variant cu124 --python 3.11 --platform linux")
    assert {path for path, state in cli.states().items() if state == "unlisted"} == wanted
    assert len(index.asked("HEAD")) < 400


def test_days_that_were_only_sampled_stay_uncovered(cli, index):
    index.add(CONTROL)
    result = cli("probe --from 2020-01-01 --to 2020-01-31 --package torch")
    assert "only sampled" in result.err
    assert 0 < sum(map(Catalog().covers, between("2020-01-01", "2020-01-31"))) < 10


def test_an_import_is_a_starting_point(cli, index, tmp_path):
    old = [
        nightly(day, base="0.3.7", variant="cu999") for day in between("2021-03-01", "2021-03-20")
    ]
    index.add(CONTROL)
    index.add(*old, listed=False)
    (tmp_path / "urls").write_text(index.url_of(old[10]))
    cli("import urls")
    cli("crawl")
    assert set(cli.states()) == {CONTROL, *old}


@pytest.mark.parametrize("command", ["probe --from 2022-12-21 --to 2024-03-17", "crawl"])
def test_one_series_over_the_whole_built_in_span(cli, index, command):
    runs = [
        ("cu118", "2.0.0", "2022-12-21", "2023-02-28"),
        ("cu118", "2.1.0", "2023-03-01", "2023-04-10"),
        ("cu121", "2.1.0", "2023-04-11", "2023-09-04"),
        ("cu121", "2.2.0", "2023-09-05", "2023-12-12"),
        ("cu121", "2.3.0", "2023-12-12", "2024-03-13"),
        ("cu121", "2.4.0", "2024-03-14", "2024-03-17"),
    ]
    outage = between("2023-07-01", "2023-07-16")
    paths = [
        nightly(day, base=base, variant=variant, tags="cp310-cp310-linux_x86_64")
        for variant, base, *span in runs
        for day in between(*span)
        if day not in outage
    ]
    index.add(*paths[:-2], listed=False)
    index.add(*paths[-2:])
    cli(command)
    assert set(cli.states()) == set(paths)


def test_a_retired_variant_is_found_with_no_dates_given(cli, index):
    retired = [nightly(ago(n), variant="rocm6.3") for n in range(80, 90)]
    index.add(nightly(ago(1), variant="cpu"))
    index.add(*(nightly(ago(n), variant="cpu") for n in range(2, 100)), *retired, listed=False)
    cli("probe --package torch --variant rocm6.3")
    assert set(retired) <= set(cli.states())


def test_a_far_last_day_is_searched_back_from(cli, index):
    old = [nightly(ago(n), base="2.5.0") for n in range(300, 340)]
    index.add(CONTROL)
    index.add(*old, listed=False)
    cli(f"probe --package torch --to {ago(300)}")
    assert set(cli.states()) == {CONTROL, *old}


def test_a_variant_that_was_not_asked_for_is_not_covered(cli, history, index):
    cli(f"probe --date {ago(50)}")
    assert not any("rocm" in path for path in index.asked("HEAD"))
    assert Catalog().covers(ago(50))
    assert Catalog().covers(ago(50), variant="cu130")
    assert not Catalog().covers(ago(50), variant="rocm6.4")
    cli(f"probe --date {ago(50)} --variant rocm6.4 --platform windows")
    assert any("rocm" in path for path in index.asked("HEAD"))


def test_companions_follow_torch_to_a_far_day(cli, index):
    wanted = set()
    for package, listed, base in [
        ("torch", "2.14.0", "2.1.0"),
        ("torchvision", "0.29.0", "0.16.0"),
    ]:
        index.add(nightly(ago(1), package, listed, tags="cp314-cp314-manylinux_2_28_x86_64"))
        wanted |= {
            nightly("2023-06-01", package, base, variant, f"{python}-{python}-linux_x86_64")
            for variant in ("cpu", "cu118")
            for python in ("cp38", "cp310")
        }
    index.root_links.append("cpu")
    index.add(*wanted, *(path.replace("cp38", "cp39") for path in wanted), listed=False)
    cli("probe --date 2023-06-01")
    assert wanted <= set(cli.states())


def test_a_variant_with_only_the_newest_python(cli, index):
    def paths(variant, pythons, days):
        return [
            nightly(ago(n), variant=variant, tags=f"{p}-{p}-linux_x86_64")
            for n in days
            for p in pythons
        ]

    usual, narrow = (
        paths("cu130", ["cp310", "cp311", "cp312"], range(1, 60)),
        paths("cu128", ["cp312"], range(15, 45)),
    )
    index.root_links.append("cu128")
    index.add(*usual[:3])
    index.add(*usual[3:], *narrow, listed=False)
    cli("probe --package torch --last 59")
    assert set(cli.states()) == {*usual, *narrow}


def test_latest_is_the_indexs_and_a_blocked_recheck_forgets_nothing(cli, index, history):
    assert f"{ago(1)}: 1 day old" in cli("probe --latest").err
    cli(f"probe --date {ago(50)}")
    index.fault = lambda request, _: refusal() if request.method == "HEAD" else None
    cli(f"probe --date {ago(50)} --recheck", code=3)
    assert Catalog().covers(ago(50))


@pytest.mark.usefixtures("history")
def test_a_probe_that_can_search_nothing_is_no_success(cli):
    assert "Did you mean torch?" in cli("probe --package trch", code=2).err
    cli("probe --variant cpuu", code=2)


def test_one_day_is_searched_on_every_machine(cli, index):
    day, arm = ago(60), "cp311-cp311-manylinux_2_28_aarch64"
    lone = nightly(day, variant="cu129", tags=arm, local=False)
    index.root_links.append("cu129")
    index.add(CONTROL)
    index.add(nightly(day), lone, listed=False)
    cli(f"probe --package torch --date {day}")
    assert cli.states()[lone] == "unlisted"


def test_a_wide_probe_points_to_the_narrow_one_that_asks_more(cli, index):
    day = ago(9)
    rare = nightly(day, tags="cp38-cp38-win_amd64")
    index.add(CONTROL)
    index.add(nightly(day), rare, listed=False)
    cli(f"probe --package torch --date {day}")
    narrow = f"--date {day} --package torch --variant cu130 --python 3.8 --platform win_amd64"
    for command in ("query", "resolve"):
        assert f"probe {narrow}" in cli(f"{command} {narrow}", code=1).err
    cli(f"probe {narrow}")
    assert cli.states()[rare] == "unlisted"
    absent = narrow.replace("3.8", "3.7")
    cli(f"probe {absent}")
    assert "Try:" not in cli(f"query {absent}", code=1).err


@pytest.mark.usefixtures("two_left")
def test_settled_states_are_asked_again_only_with_recheck(cli, index):
    cli(LIST)
    assert "None of those" not in cli("probe --state unchecked --budget 0", code=3).err
    cli("crawl --probe-budget 1000")
    index.add(PURGED, listed=False)
    assert "--recheck" in cli("probe --state gone").err
    cli("probe --state gone --recheck")
    assert cli.states()[PURGED] == "unlisted"


@pytest.mark.parametrize("python", ["cp313", "cp314"])
def test_a_python_beyond_a_gap_is_found_far_from_the_listing(cli, index, python):
    tags = [f"{one}-{one}-win_amd64" for one in ("cp310", python)]
    index.add(*(nightly(ago(n), tags=one) for n in range(1, 9) for one in tags))
    far = [nightly(ago(n), tags=one) for n in range(38, 43) for one in tags]
    index.add(*far, listed=False)
    cli(LIST)
    cli(f"probe --from {ago(43)} --to {ago(37)}")
    assert set(far) <= set(cli.states())
