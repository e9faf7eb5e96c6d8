"""Choose which known wheels to probe, and store what probes found."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from crawler.catalog.crawls import NEWEST_CRAWL
from crawler.catalog.reader import PATH_COLUMNS, Reader
from crawler.catalog.wheel_facts import store_contents
from crawler.catalog.writer import FILE_IS, Writer
from crawler.model.days import now, tomorrow
from crawler.model.names import WheelPath
from crawler.model.selection import Selection
from crawler.model.wheel import Content, State

_ON_LIVE_PAGE = """EXISTS (SELECT 1 FROM listings JOIN pages ON pages.id = page_id
    WHERE file_id = file_facts.id AND NOT frozen)"""
_LONGEST_WAIT = 64


class DoubtfulWheel(NamedTuple):
    """A known wheel whose state is in doubt."""

    wheel: WheelPath
    was_seen: bool  # On a page, or answering a probe.
    is_gone: bool


def is_due_again(wait: str, crawl_id: str, asked_at: str) -> str:
    """Return the SQL condition that `wait` crawls have begun since, or as many days passed."""
    return f"({NEWEST_CRAWL} - {crawl_id} >= {wait} OR {now()} - {asked_at} >= {wait} * 86400000)"


def due_wheels(reader: Reader, selection: Selection, most: int) -> list[DoubtfulWheel]:
    """Return the wheels that left their page, are on a frozen one or unchecked, newest first."""
    doubt = f"(due OR (answered IS NULL AND NOT {_ON_LIVE_PAGE}))"
    return _suspects(reader, selection, doubt, "day DESC, id", most)


def stalest_wheels(reader: Reader, selection: Selection, most: int) -> list[DoubtfulWheel]:
    """Return the wheels that rest on a probe alone, oldest evidence first."""
    doubt = f"answered = 1 AND NOT due AND NOT {_ON_LIVE_PAGE}"
    return _suspects(reader, selection, doubt, "probed_at, day, id", most)


def gone_wheels_due(reader: Reader, selection: Selection, most: int) -> list[DoubtfulWheel]:
    """Return the gone wheels to probe again. The wait doubles with each refusal."""
    its_turn = is_due_again(f"min(1 << min(rounds, 30), {_LONGEST_WAIT})", "crawl_id", "probed_at")
    doubt = f"""answered = 0 AND NOT due AND NOT EXISTS
        (SELECT 1 FROM gone_rechecks WHERE file_id = file_facts.id AND NOT {its_turn})"""
    return _suspects(reader, selection, doubt, "last_seen IS NULL, probed_at, day DESC", most)


def suspects_at(reader: Reader, wheels: Iterable[WheelPath]) -> list[DoubtfulWheel]:
    sql = f"{_SELECT_SUSPECTS} WHERE ({PATH_COLUMNS}) = (?, ?, ?, ?, ?, ?, ?)"
    return [_suspect(*row) for wheel in wheels for row in reader.rows(sql, wheel)]


_SELECT_SUSPECTS = f"SELECT last_seen NOT NULL, answered IS 0, {PATH_COLUMNS} FROM file_facts"


def _suspects(
    reader: Reader, selection: Selection, doubt: str, order: str, most: int
) -> list[DoubtfulWheel]:
    condition, parameters = reader.where(selection)
    sql = f"{_SELECT_SUSPECTS} WHERE {doubt} AND {condition} ORDER BY {order} LIMIT ?"
    return [_suspect(*row) for row in reader.rows(sql, [*parameters, most])]


def _suspect(was_seen: int, is_gone: int, *path: str) -> DoubtfulWheel:
    return DoubtfulWheel(WheelPath._make(path), bool(was_seen), bool(is_gone))


async def listed_since(writer: Writer, package: str, moment: int) -> dict[WheelPath, bool]:
    """Map each wheel that a live page has listed since then to whether it was ever probed."""
    rows = await writer.rows(
        f"""SELECT probed_at NOT NULL, {PATH_COLUMNS} FROM file_facts
        WHERE package = ? AND last_seen >= ? AND answered IS NOT 0 AND NOT due
            AND channel = 'nightly'
            AND EXISTS (SELECT 1 FROM listings JOIN pages ON pages.id = page_id
                WHERE file_id = file_facts.id AND NOT frozen AND read_at >= ?)""",
        (package, moment, moment),
    )
    return {WheelPath._make(path): bool(was_probed) for was_probed, *path in rows}


async def likeliest_wheels(writer: Writer, most: int) -> list[WheelPath]:
    """Return the wheels likeliest to exist, each of another release."""
    rows = await writer.rows(
        f"""SELECT {PATH_COLUMNS} FROM file_facts
        WHERE last_seen IS NOT NULL AND answered IS NOT 0 AND channel = 'nightly'
        GROUP BY release_id
        ORDER BY {_ON_LIVE_PAGE} DESC, answered DESC, version LIKE '%+%' DESC, day DESC, id
        LIMIT ?""",
        (most,),
    )
    return list(map(WheelPath._make, rows))


def nightlies_of(reader: Reader, package: str) -> Iterator[tuple[WheelPath, State]]:
    rows = reader.stream(
        f"""SELECT {PATH_COLUMNS}, state FROM file_facts
        WHERE package = ? AND day <= ? AND channel = 'nightly'""",
        (package, str(tomorrow())),
    )
    return ((WheelPath._make(path), state) for *path, state in rows)


async def store_found(writer: Writer, found: Mapping[WheelPath, Content]) -> None:
    """Record wheels that answered, whether they were known or guessed."""
    if not found:
        return
    keys, moment = await writer.file_keys(list(found)), now()
    await writer.db.executemany(
        f"""INSERT INTO files
            (release_id, folder_id, tag_id, first_seen, last_seen, probed_at, answered)
        VALUES (?, ?, ?, {moment}, {moment}, {moment}, 1)
        ON CONFLICT (release_id, folder_id, tag_id) DO UPDATE SET answered = 1, due = 0,
            probed_at = {moment}, last_seen = {moment},
            first_seen = coalesce(first_seen, {moment})""",
        keys,
    )
    await store_contents(writer, found)


async def store_gone(writer: Writer, wheels: Sequence[WheelPath]) -> None:
    keys = await writer.file_keys(wheels)
    await writer.db.executemany(
        f"""INSERT OR REPLACE INTO gone_rechecks
        SELECT id, CASE answered WHEN 0 THEN coalesce(rounds, 0) + 1 ELSE 0 END, {NEWEST_CRAWL}
        FROM files LEFT JOIN gone_rechecks ON file_id = id WHERE {FILE_IS}""",
        keys,
    )
    await writer.db.executemany(
        f"UPDATE files SET probed_at = {now()}, answered = 0, due = 0 WHERE {FILE_IS}", keys
    )


async def take_back_gone(writer: Writer, wheels: Sequence[WheelPath]) -> None:
    keys = await writer.file_keys(wheels)
    await writer.db.executemany(f"UPDATE files SET answered = NULL, due = 1 WHERE {FILE_IS}", keys)


async def make_gone_wheels_due(writer: Writer, since: int) -> None:
    """Make the gone wheels that were last probed before that moment due again.

    Once one gone wheel is back, so may the others be.
    """
    await writer.db.execute(
        "DELETE FROM gone_rechecks WHERE (SELECT probed_at FROM files WHERE id = file_id) < ?",
        (since,),
    )


async def mark_due(writer: Writer, selection: Selection) -> None:
    """Have known wheels probed again. Those on a live page are left out unless asked for."""
    condition, parameters = writer.reader.where(selection)
    if not selection.states:
        condition += f" AND (answered = 0 OR NOT {_ON_LIVE_PAGE})"
    async with writer.transaction():
        await writer.db.execute(
            f"UPDATE files SET due = 1 WHERE id IN (SELECT id FROM file_facts WHERE {condition})",
            parameters,
        )
