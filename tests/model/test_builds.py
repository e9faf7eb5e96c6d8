import datetime as dt

from crawler.model.builds import Nightly


def test_nightlies_sort_and_hash_by_day():
    old, new = Nightly(dt.date(2025, 12, 31)), Nightly(dt.date(2026, 1, 1))
    assert sorted({new, old, Nightly(old.day)}) == [old, new]


def test_a_nightly_is_named_as_the_user_types_it():
    build = Nightly(dt.date(2026, 4, 13))
    assert (f"{build}", build.title) == ("2026-04-13", "nightly of 2026-04-13")
