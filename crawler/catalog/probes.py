"""Choosing which known wheels to probe, and storing what probes found."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from crawler.catalog.coverage import probe_scopes
from crawler.catalog.reader import Reader
from crawler.catalog.writer import FILE_IS, Writer
from crawler.model.days import EARLIEST_DAY, LATEST_DAY, each_day, now, spans_of
from crawler.model.names import WheelPath, base_version, local_version, nightly_version
from crawler.model.selection import Selection
from crawler.model.variants import variant_of
from crawler.model.wheel import State

PATH_COLUMNS = "folder, spelling, version, build, python, abi, platform"
_ON_LIVE_PAGE = """EXISTS (SELECT 1 FROM listings JOIN pages ON pages.id = page_id
    WHERE file_id = file_facts.id AND NOT frozen)"""


class _RefusalKey(NamedTuple):
    package: str
    folder: str
    local: str
    platform: str
    python: str
    abi: str
    base: str
    month: str


_REFUSAL_KEY = ", ".join(_RefusalKey._fields)


class Suspect(NamedTuple):
    """A known wheel whose state is in doubt."""

    wheel: WheelPath
    was_seen: bool  # Whether this catalog has evidence of it that a refusal would overturn.


def due_wheels(reader: Reader, selection: Selection, most: int) -> list[Suspect]:
    """Wheels that left their page, lie on frozen pages or are only on record, newest first."""
    doubt = f"(due OR (answered IS NULL AND NOT {_ON_LIVE_PAGE}))"
    return _suspects(reader, selection, doubt, "day DESC, id", most)


def stalest_wheels(reader: Reader, selection: Selection, most: int) -> list[Suspect]:
    """The wheels that rest on a probe alone, oldest evidence first."""
    doubt = f"answered = 1 AND NOT due AND NOT {_ON_LIVE_PAGE}"
    return _suspects(reader, selection, doubt, "probed_at, day, id", most)


def _suspects(
    reader: Reader, selection: Selection, doubt: str, order: str, most: int
) -> list[Suspect]:
    condition, parameters = reader.where(selection)
    rows = reader.rows(
        f"SELECT {PATH_COLUMNS}, last_seen IS NOT NULL AND answered IS NOT 0 FROM file_facts"
        f" WHERE {doubt} AND {condition} ORDER BY {order} LIMIT ?",
        [*parameters, most],
    )
    return [Suspect(WheelPath._make(path), bool(was_seen)) for *path, was_seen in rows]


def control_wheels(reader: Reader, most: int = 5) -> list[WheelPath]:
    """The wheels likeliest to exist, each of another release."""
    rows = reader.rows(
        f"""SELECT {PATH_COLUMNS} FROM file_facts
        WHERE last_seen IS NOT NULL AND answered IS NOT 0 GROUP BY release_id
        -- A name with a plus also exposes a proxy that decodes it.
        ORDER BY {_ON_LIVE_PAGE} DESC, answered DESC, version LIKE '%+%' DESC, day DESC, id
        LIMIT ?""",
        (most,),
    )
    return [WheelPath._make(row) for row in rows]


def nightlies_of(reader: Reader, package: str) -> Iterator[tuple[WheelPath, State]]:
    rows = reader.stream(
        f"SELECT {PATH_COLUMNS}, state FROM file_facts WHERE package = ? AND day IS NOT NULL",
        (package,),
    )
    return ((WheelPath._make(path), state) for *path, state in rows)


def refused_guesses(reader: Reader, package: str) -> Iterator[WheelPath]:
    rows = reader.rows(f"SELECT {_REFUSAL_KEY}, days FROM refusals WHERE package = ?", (package,))
    for _, folder, local, platform, python, abi, base, month, days in rows:
        first = dt.date.fromisoformat(f"{month}-01")
        for bit in range(days.bit_length()):
            if days >> bit & 1:
                version = nightly_version(base, first + dt.timedelta(bit), local)
                yield WheelPath(folder, package, version, "", python, abi, platform)


async def store_answers(writer: Writer, answers: Mapping[WheelPath, bool]) -> None:
    """Record probes of known wheels, and guesses that turned out to exist."""
    keys = await writer.file_keys(list(answers))
    await writer.add_files(keys)
    moment = now()
    await writer.db.executemany(
        f"""UPDATE files SET probed_at = ?, answered = ?, due = 0,
            first_seen = coalesce(first_seen, ?), last_seen = coalesce(?, last_seen)
        WHERE {FILE_IS}""",
        [
            (moment, exists, seen := moment if exists else None, seen, *key)
            for key, exists in zip(keys, answers.values(), strict=True)
        ],
    )


async def store_refusals(writer: Writer, guesses: Sequence[WheelPath]) -> None:
    """Remember guesses that do not exist. They are not wheels, so they take a bit each."""
    months: dict[tuple[str, ...], int] = defaultdict(int)
    for guess in guesses:
        if day := guess.date:
            local, base = local_version(guess.version), base_version(guess.version)
            series = (guess.package, guess.folder, local, guess.platform, guess.python, guess.abi)
            months[(*series, base, f"{day:%Y-%m}")] |= 1 << (day.day - 1)
    await writer.db.executemany(
        f"""INSERT INTO refusals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT ({_REFUSAL_KEY}) DO UPDATE SET days = days | excluded.days""",
        [(*key, days) for key, days in months.items()],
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


async def forget_search(writer: Writer, selection: Selection) -> None:
    """Forget that the selection was searched. A recheck that is cut short can then be resumed."""
    first, last = selection.first or EARLIEST_DAY, selection.last or LATEST_DAY
    month_bits: dict[str, int] = defaultdict(int)
    for day in each_day(first, last):
        month_bits[f"{day:%Y-%m}"] |= 1 << (day.day - 1)
    cleared = [
        (month_bits[key.month], *key)
        for key in map(
            _RefusalKey._make, writer.reader.rows(f"SELECT {_REFUSAL_KEY} FROM refusals")
        )
        if key.package in selection.packages
        and selection.accepts_variant(variant_of(key.folder))
        and selection.accepts_tags(key.python, key.abi, key.platform)
    ]
    scopes = probe_scopes(selection, [scope.variant for scope, _ in writer.reader.covered_spans()])
    async with writer.transaction():
        await writer.db.executemany(
            f"UPDATE refusals SET days = days & ~? WHERE ({_REFUSAL_KEY}) = (?,?,?,?,?,?,?,?)",
            cleared,
        )
        await writer.db.execute("DELETE FROM refusals WHERE days = 0")
        for scope in scopes:
            days = [day for span in await writer.covered(scope) for day in each_day(*span)]
            kept = spans_of(day for day in days if not first <= day <= last)
            await writer.replace_coverage(scope, kept)
