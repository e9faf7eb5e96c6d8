import pytest

from tests.support.days import ago

pytestmark = pytest.mark.usefixtures("every_kind_of_day")
CALENDAR = "calendar torch torchvision --python 3.11 --platform linux"


def test_rows_and_legend(cli):
    shown = cli(f"{CALENDAR} --last 8").out
    assert f"cu130  ?#!.x!~#  {ago(1)}\n" in shown
    assert f"cu128  ?.....??  {ago(40)} retired\n" in shown
    assert f"cu128: last torch built on {ago(40)}" in shown
    assert "? not covered" in shown
    assert shown.isascii()
    assert "\x1b" not in shown


def test_it_never_disagrees_with_resolve(cli):
    [row] = cli(f"{CALENDAR} --variant cu130 --format json").json
    assert list(row["days"]) == [str(ago(back)) for back in range(30, 0, -1)]
    codes = {"complete": 0, "unverified": 0, "uncovered": 3}
    for day, cell in row["days"].items():
        line = CALENDAR.replace("calendar", f"resolve --date {day} --variant cu130")
        assert ("unverified" in cli(line, code=codes.get(cell, 1)).out) == (cell == "unverified")


@pytest.mark.parametrize("width", [40, 57, 80])
def test_it_fits_the_terminal_and_drops_no_day(cli, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    lines = cli(f"{CALENDAR} --last 100").out.splitlines()
    assert max(map(len, lines)) <= width
    assert sum(len(line.split()[1]) for line in lines if line.startswith("cu130")) == 100


def test_the_page_is_one_file_with_inert_text(cli, tmp_path):
    cli("calendar torch torchvision --html site/index.html")
    [file] = (tmp_path / "site").iterdir()
    page = file.read_text()
    assert "onerror" in page
    assert "<img" not in page
    assert "last refreshed" in page


def test_a_page_that_cannot_be_written(cli, tmp_path):
    assert "cannot write" in cli(f"calendar --html {tmp_path}", code=2).err


def test_mistakes(cli):
    assert "--variant cu130" in cli("calendar cu130", code=2).err
    assert "Did you mean cu130" in cli("calendar --variant cu131", code=3).err
    assert "builds for Python 3.11, 3.12" in cli("calendar --python 3.19", code=1).err
