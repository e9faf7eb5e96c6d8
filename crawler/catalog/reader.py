"""Looking things up in a catalog."""

import datetime as dt
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, Self

from crawler.catalog.coverage import CoveredSpan, Scope
from crawler.catalog.storage import catalog_path, open_for_reading, storage_errors
from crawler.model.days import Span
from crawler.model.names import WheelPath, numbers_in
from crawler.model.selection import Selection
from crawler.model.tags import Python, Tags, pythons_built_for
from crawler.model.variants import plain_variant, variant_order, variant_spellings
from crawler.model.wheel import Dependencies, Record, Wheel

_WHEEL_COLUMNS = (
    "package, version, day, variant, cuda, python, abi, platform, filename, url, state, checked_at"
)


class Reader:
    """A read-only view of the catalog. Without a file, it holds the built-in history."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = catalog_path(path)
        self._connection = open_for_reading(self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Every row at once, since an open cursor would hold up a writer."""
        with storage_errors(self.path):
            return self._connection.execute(sql, parameters).fetchall()

    def stream(self, sql: str, parameters: Sequence[object] = ()) -> Iterator[Any]:
        """For results too large to hold. Use them up before writing to the same file."""
        with storage_errors(self.path):
            yield from self._connection.execute(sql, parameters)

    def copy_to(self, path: str) -> None:
        with storage_errors(self.path), closing(sqlite3.connect(path)) as copy:
            self._connection.backup(copy)

    def value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """The one column of the first row, or None."""
        return next(iter(self.column(sql, parameters)), None)

    def column(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        return [value for (value,) in self.rows(sql, parameters)]

    def setting(self, name: str) -> str | None:
        value: str | None = self.value("SELECT value FROM settings WHERE name = ?", (name,))
        return value

    def index_url(self) -> str | None:
        """None until a crawl has read an index."""
        return self.setting("index_url")

    def where(self, selection: Selection) -> tuple[str, list[object]]:
        """The selection as a condition on `file_facts`, and its parameters."""
        clauses: list[str] = ["1"]
        parameters: list[object] = []
        for clause, values in (
            ("day >= ?", [str(selection.first)] if selection.first else []),
            ("day <= ?", [str(selection.last)] if selection.last else []),
            ("package IN ({})", selection.packages),
            ("(variant IS NULL OR variant IN ({}))", selection.folders),
            ("state IN ({})", selection.states),
        ):
            if values:
                clauses.append(clause.format(", ".join("?" * len(values))))
                parameters += values
        if selection.pythons or selection.platforms:
            tags = self.rows("SELECT id, python, abi, platform FROM tags")
            accepted = ", ".join(str(key) for key, *tag in tags if selection.accepts_tags(*tag))
            # The plus keeps SQLite from trying each tag against each release.
            clauses.append(f"+tag_id IN ({accepted})")
        return " AND ".join(clauses), parameters

    def wheels(self, selection: Selection) -> list[Wheel]:
        """The matching wheels, oldest first."""
        condition, parameters = self.where(selection)
        rows = self.rows(f"SELECT {_WHEEL_COLUMNS} FROM file_rows WHERE {condition}", parameters)
        return sorted((_wheel(*row) for row in rows), key=_display_order)

    def records(self, selection: Selection) -> list[Record]:
        condition, parameters = self.where(selection)
        rows = self.rows(
            f"""SELECT folder, spelling, build,
                coalesce(
                    metadata_id,
                    (SELECT id FROM metadata WHERE id = sidecar_id AND requires IS NOT NULL)
                ),
                EXISTS (SELECT 1 FROM reuploads WHERE file_id = file_rows.id),
                {_WHEEL_COLUMNS}
            FROM file_rows WHERE {condition}""",
            parameters,
        )
        records = []
        for folder, spelling, build, metadata_id, reuploaded, *columns in rows:
            wheel = _wheel(*columns)
            tags = wheel.python, wheel.abi, wheel.platform
            path = WheelPath(folder, spelling, wheel.version, build, *tags)
            records.append(Record(wheel, path, metadata_id, bool(reuploaded)))
        return records

    def dependencies(self, metadata_id: int) -> Dependencies:
        [(requires, requires_python)] = self.rows(
            "SELECT requires, requires_python FROM metadata WHERE id = ?", (metadata_id,)
        )
        return Dependencies(tuple(requires.splitlines()), requires_python)

    def oldest_day(self, selection: Selection) -> dt.date | None:
        return self._first_day(selection, "ASC")

    def newest_day(self, selection: Selection) -> dt.date | None:
        return self._first_day(selection, "DESC")

    def _first_day(self, selection: Selection, order: str) -> dt.date | None:
        condition, parameters = self.where(selection)
        day = self.value(
            f"SELECT day FROM file_facts WHERE day IS NOT NULL AND {condition}"
            f" ORDER BY day {order} LIMIT 1",
            parameters,
        )
        return dt.date.fromisoformat(day) if day else None

    def covered_spans(self) -> list[CoveredSpan]:
        rows = self.rows(
            "SELECT first_day, last_day, package, variant, python, platform, source FROM coverage"
        )
        return [CoveredSpan(Scope(*scope), span_of(first, last)) for first, last, *scope in rows]

    def root_links(self) -> list[str]:
        names: str = self.value("SELECT names FROM pages WHERE path = ''") or ""
        return names.splitlines()

    def packages(self) -> list[str]:
        return self.column("SELECT DISTINCT package FROM releases ORDER BY 1")

    def variants(self) -> list[str]:
        """Every variant that has a wheel, or that the root page names."""
        rows = self.rows("SELECT variant FROM folders WHERE variant IS NOT NULL")
        names = {name for (name,) in rows} | set(filter(plain_variant, self.root_links()))
        return sorted(names, key=variant_order)

    def has_variant(self, variant: str) -> bool:
        return not set(self.variants()).isdisjoint(variant_spellings(variant))

    def variants_with(self, selection: Selection) -> list[str]:
        return [name for (name,) in self._distinct("variant", selection) if name]

    def tags_with(self, selection: Selection) -> list[Tags]:
        return list(map(Tags._make, self._distinct("python, abi, platform", selection)))

    def other_pythons(self, selection: Selection) -> list[Python]:
        """Those that the selection was built for, if none of its own Pythons is among them."""
        tags = self.tags_with(selection._replace(pythons=()))
        is_built = any(selection.accepts_tags(*tag) for tag in tags)
        return [] if is_built else pythons_built_for(tags)

    def _distinct(self, columns: str, selection: Selection) -> list[Any]:
        condition, parameters = self.where(selection)
        return self.rows(f"SELECT DISTINCT {columns} FROM file_facts WHERE {condition}", parameters)

    def is_undated(self, package: str) -> bool:
        """Whether the package's page has been read, and no build of it has ever had a date."""
        page = self.rows(
            "SELECT 1 FROM pages WHERE path = ? AND kind = 'package'", (f"{package}/",)
        )
        return bool(page) and not self.newest_day(Selection(packages=(package,)))

    def last_looked_for(self, package: str, variant: str | None = None) -> dt.date | None:
        """When a page that would list the package was last read, or a root that names none."""
        root = None if package in self.root_links() else ""
        [(day,)] = self.rows(
            "SELECT date(max(read_at) / 1000, 'unixepoch') FROM pages WHERE path IN (?, ?, ?)",
            (f"{package}/", f"{variant}/{package}/", root),
        )
        return dt.date.fromisoformat(day) if day else None


def span_of(first: str, last: str) -> Span:
    return Span(dt.date.fromisoformat(first), dt.date.fromisoformat(last))


def _wheel(package: str, version: str, day: str | None, *columns: Any) -> Wheel:
    *texts, checked_at = columns
    date = day and dt.date.fromisoformat(day)
    moment = checked_at and dt.datetime.fromisoformat(checked_at)
    return Wheel._make((package, version, date, *texts, moment))


def _display_order(wheel: Wheel) -> tuple[object, ...]:
    return (
        wheel.date or dt.date.min,
        wheel.package,
        variant_order(wheel.variant or ""),
        numbers_in(wheel.version),
        numbers_in(wheel.python),
        wheel.abi,
        wheel.url,
    )
