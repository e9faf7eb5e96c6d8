"""Store the guessed names that the host refused. They are not wheels, so they take a bit each."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from crawler.catalog.coverage import Scope
from crawler.catalog.crawls import NEWEST_CRAWL
from crawler.catalog.probes import is_due_again
from crawler.catalog.reader import Reader, day_of
from crawler.catalog.writer import Writer
from crawler.model.days import EARLIEST_DAY, LATEST_DAY, Span, now
from crawler.model.names import WheelPath, base_version, local_version, nightly_version
from crawler.model.selection import Selection
from crawler.model.variants import variant_of

_LONGEST_WAIT = 256


class _Key(NamedTuple):
    package: str
    folder: str
    local: str
    platform: str
    python: str
    abi: str
    base: str
    month: str


_KEY = ", ".join(_Key._fields)


def refused_guesses(reader: Reader, package: str) -> Iterator[WheelPath]:
    known = reader.value(
        "SELECT spelling FROM releases WHERE package = ? ORDER BY day DESC", (package,)
    )
    spelling = known or package.replace("-", "_")
    rows = reader.rows(f"SELECT {_KEY}, days FROM refusals WHERE package = ?", (package,))
    for _, folder, local, platform, python, abi, base, month, days in rows:
        first = day_of(f"{month}-01")
        for bit in range(days.bit_length()):
            if days >> bit & 1:
                version = nightly_version(base, first + dt.timedelta(bit), local)
                yield WheelPath(folder, spelling, version, "", python, abi, platform)


def packages_with_refusals(reader: Reader) -> list[str]:
    return reader.column("SELECT DISTINCT package FROM refusals")


def days_not_due(reader: Reader, package: str) -> set[dt.date]:
    """Return the days whose refusals are not yet due again. The wait grows fourfold."""
    wait = f"min(1 << min(2 * rounds, 30), {_LONGEST_WAIT})"
    sql = f"""SELECT day FROM refusal_rechecks
        WHERE package = ? AND NOT {is_due_again(wait, "crawl_id", "asked_at")}"""
    return set(map(day_of, reader.column(sql, (package,))))


async def store_refusals(writer: Writer, guesses: Iterable[WheelPath]) -> None:
    months: dict[tuple[str, ...], int] = defaultdict(int)
    days = set()
    for guess in guesses:
        if day := guess.date:
            package, local = guess.package, local_version(guess.version)
            series = (package, guess.folder, local, guess.platform, guess.python, guess.abi)
            months[(*series, base_version(guess.version), _month(day))] |= _bit(day)
            days.add((package, str(day)))
    if not months:
        return
    await writer.db.executemany(
        f"""INSERT INTO refusals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT ({_KEY}) DO UPDATE SET days = days | excluded.days""",
        [(*key, bits) for key, bits in months.items()],
    )
    await writer.db.executemany(
        f"INSERT OR IGNORE INTO refusal_rechecks VALUES (?, ?, 0, {NEWEST_CRAWL}, {now()})", days
    )


async def note_asked_again(writer: Writer, package: str, days: Iterable[dt.date]) -> None:
    await writer.db.executemany(
        f"""INSERT INTO refusal_rechecks VALUES (?, ?, 1, {NEWEST_CRAWL}, {now()})
        ON CONFLICT (package, day) DO UPDATE SET
            rounds = rounds + 1, crawl_id = excluded.crawl_id, asked_at = excluded.asked_at""",
        [(package, str(day)) for day in days],
    )


async def make_refusals_due(writer: Writer, since: int) -> None:
    """Make the refusals from before that moment due again.

    Once one refusal has proved false, so may the others.
    """
    await writer.db.execute("DELETE FROM refusal_rechecks WHERE asked_at < ?", (since,))


async def forget_search(writer: Writer, selection: Selection) -> None:
    """Forget that the selection was searched, so that its days are in doubt until it is again."""
    span = Span(selection.first or EARLIEST_DAY, selection.last or LATEST_DAY)
    month_bits: dict[str, int] = defaultdict(int)
    for day in span.days():
        month_bits[_month(day)] |= _bit(day)
    keys = map(_Key._make, await writer.rows(f"SELECT {_KEY} FROM refusals"))
    await writer.db.executemany(
        f"UPDATE refusals SET days = days & ~? WHERE ({_KEY}) = (?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (month_bits[key.month], *key)
            for key in keys
            if key.month in month_bits
            and key.package in selection.packages
            and selection.accepts_variant(variant_of(key.folder))
            and selection.accepts_tags(key.python, key.abi, key.platform)
        ],
    )
    await writer.db.execute("DELETE FROM refusals WHERE days = 0")
    await writer.db.executemany(
        "DELETE FROM missing_pins WHERE package = ? AND day BETWEEN ? AND ?",
        [(package, *map(str, span)) for package in selection.packages],
    )
    # Any probe of the package may have rested on those refusals.
    for row in await writer.rows(
        "SELECT DISTINCT package, variant, python, platform, source FROM coverage"
        " WHERE source = 'probe'"
    ):
        scope = Scope._make(row)
        if scope.package in selection.packages and selection.accepts_variant(scope.variant or None):
            await writer.uncover(scope, span)


async def forget_premature(writer: Writer, settled_day: dt.date) -> None:
    """Forget the refusals for days that the index had not yet reached, which prove nothing."""
    before = await writer.get("settled_day")
    if before and day_of(before) < settled_day:
        month = _month(day_of(before))
        await writer.db.execute("DELETE FROM refusals WHERE month > ?", (month,))
        await writer.db.execute(
            "UPDATE refusals SET days = days & ? WHERE month = ?",
            (2 * _bit(day_of(before)) - 1, month),
        )
        await writer.db.execute("DELETE FROM refusal_rechecks WHERE day > ?", (before,))
    if before != str(settled_day):
        await writer.set("settled_day", str(settled_day))


def _month(day: dt.date) -> str:
    return f"{day.year}-{day.month:02}"


def _bit(day: dt.date) -> int:
    return 1 << (day.day - 1)
