from hypothesis import given
from hypothesis import strategies as st

from crawler.commands.bisect.search import Search


@given(st.integers(2, 80), st.data(), st.sampled_from([("good", "bad"), ("bad", "good")]))
def test_it_agrees_with_a_linear_scan(length, data, order):
    old, new = order
    days = range(length)
    change = data.draw(st.integers(1, length - 1))
    broken = data.draw(st.sets(st.integers(0, length))) - {0, length - 1}
    truth = {day: "skip" if day in broken else old if day < change else new for day in days}
    verdicts = {}
    search = Search(days, old, verdicts)
    estimate = search.steps_left()
    while (day := search.next_build()) is not None:
        assert day not in verdicts
        verdicts[day] = truth[day]
    last_old = max(day for day in days if truth[day] == old)
    first_new = min(day for day in days if truth[day] == new)
    assert list(search.bracket()) == list(range(last_old, first_new + 1))
    assert broken or len(verdicts) <= estimate


def test_thirty_days_take_five_steps_beside_the_ends():
    assert Search(range(30), "good", {}).steps_left() == 5
