"""The chart shows a step where there is one, in any encoding."""

from hypothesis import given
from hypothesis import strategies as st

from crawler.commands.bisect.chart import chart_of_failures, chart_of_numbers
from crawler.commands.bisect.samples import Sample
from crawler.commands.bisect.search import Step


def step(verdict, values):
    return Step(verdict, samples=tuple(Sample(0, value=value) for value in values))


def test_an_outlier_does_not_hide_the_step():
    steps = {
        "old": step("good", [99, 100, 100, 100, 101, 900]),
        "broken": Step("skip", samples=(Sample(1),)),
        "new": step("bad", [109, 110, 110, 110, 111]),
    }
    assert chart_of_numbers(steps, "{:.0f}".format, "cp1252") == [
        "BUILD        RUNS  MEDIAN   99                               112",
        "old    good     6  100     |:  # :                              >",
        "new    bad      5  110     |                          :  # :    |",
    ]
    assert "█" in chart_of_numbers(steps, str, "utf-8")[1]


@given(st.lists(st.lists(st.floats(-1e200, 1e200), min_size=1), min_size=1, max_size=4))
def test_any_numbers_give_rows_of_one_width_with_a_mark_in_each(numbers):
    steps = {f"day{n}": step("good", values) for n, values in enumerate(numbers)}
    _, *rows = chart_of_numbers(steps, lambda _: "1", "ascii")
    assert len(rows) == len(numbers)
    assert len(set(map(len, rows))) == 1
    assert all("#" in row and row.isascii() for row in rows)


def test_a_rare_failure_is_still_drawn():
    steps = {
        "old": Step("good", samples=(Sample(0),) * 9),
        "new": Step("bad", samples=(Sample(0),) * 99 + (Sample(1),)),
    }
    _, old, new = chart_of_failures(steps, "ascii")
    assert (old.count("#"), new.count("#")) == (0, 1)
