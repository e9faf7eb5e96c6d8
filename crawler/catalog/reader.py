"""Looking things up in a catalog."""

import datetime as dt
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple, Self

from crawler.catalog.coverage import Coverage, Scope
from crawler.catalog.storage import catalog_path, open_for_reading, storage_errors
from crawler.formats.days import Span
from crawler.formats.names import numbers_in, plain_variant, variant_order, variant_spellings
from crawler.formats.selectors import Selection
from crawler.model import Dependencies, Wheel

_WHEEL_COLUMNS = (
    "package, version, day, variant, cuda, python, abi, platform, filename, url, state, checked_at"
)


class Record(NamedTuple):
    """A wheel, with what the catalog knows beyond the public fields."""

    wheel: Wheel
    path: str
    metadata_id: int | None  # Set once its dependencies have been read.
    reuploaded: bool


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

    def setting(self, name: str) -> str | None:
        rows = self.rows("SELECT value FROM settings WHERE name = ?", (name,))
        return rows[0][0] if rows else None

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
            accepted = ", ".join(str(tag[0]) for tag in tags if selection.accepts_tags(*tag[1:]))
            # The plus keeps SQLite from trying each tag against each release.
            clauses.append(f"+tag_id IN ({accepted})")
        return " AND ".join(clauses), parameters

    def wheels(self, selection: Selection) -> list[Wheel]:
        """The matching wheels, oldest first."""
        condition, parameters = self.where(selection)
        rows = self.rows(f"SELECT {_WHEEL_COLUMNS} FROM file_rows WHERE {condition}", parameters)
        return sorted(map(_wheel, rows), key=_display_order)

    def records(self, selection: Selection) -> list[Record]:
        condition, parameters = self.where(selection)
        rows = self.rows(
            f"""SELECT {_WHEEL_COLUMNS}, folder || filename,
                coalesce(
                    metadata_id,
                    (SELECT id FROM metadata WHERE id = sidecar_id AND requires IS NOT NULL)
                ),
                EXISTS (SELECT 1 FROM reuploads WHERE file_id = file_rows.id)
            FROM file_rows WHERE {condition}""",
            parameters,
        )
        return [Record(_wheel(row), row[-3], row[-2], bool(row[-1])) for row in rows]

    def dependencies(self, metadata_id: int) -> Dependencies:
        [(requires, requires_python)] = self.rows(
            "SELECT requires, requires_python FROM metadata WHERE id = ?", (metadata_id,)
        )
        return Dependencies(tuple(requires.splitlines()), requires_python)

    def edge_day(self, selection: Selection, *, newest: bool) -> dt.date | None:
        """The newest or the oldest day with a matching wheel."""
        condition, parameters = self.where(selection)
        rows = self.rows(
            f"SELECT day FROM file_facts WHERE day IS NOT NULL AND {condition}"
            f" ORDER BY day {'DESC' if newest else 'ASC'} LIMIT 1",
            parameters,
        )
        return dt.date.fromisoformat(rows[0][0]) if rows else None

    def narrow_to_latest(self, selection: Selection) -> Selection:
        newest = self.edge_day(selection, newest=True)
        return selection._replace(first=newest, last=newest) if newest else selection

    def coverage_records(self) -> list[tuple[Scope, Span]]:
        rows = self.rows(
            "SELECT package, variant, python, platform, source, first_day, last_day FROM coverage"
        )
        day = dt.date.fromisoformat
        return [(Scope(*row[:5]), (day(row[5]), day(row[6]))) for row in rows]

    def coverage(self, selection: Selection) -> Coverage:
        return Coverage(self.coverage_records(), selection)

    def root_links(self) -> list[str]:
        rows = self.rows("SELECT names FROM pages WHERE path = ''")
        return rows[0][0].splitlines() if rows else []

    def packages(self) -> list[str]:
        return [name for (name,) in self.rows("SELECT DISTINCT package FROM releases ORDER BY 1")]

    def variants(self) -> list[str]:
        """Every variant that has a wheel, or that the root page names."""
        rows = self.rows("SELECT variant FROM folders WHERE variant IS NOT NULL")
        names = {name for (name,) in rows} | set(filter(plain_variant, self.root_links()))
        return sorted(names, key=variant_order)

    def has_variant(self, variant: str) -> bool:
        return not set(self.variants()).isdisjoint(variant_spellings(variant))

    def variants_with(self, selection: Selection) -> list[str]:
        return [name for (name,) in self._distinct("variant", selection) if name]

    def tags_with(self, selection: Selection) -> list[tuple[str, str, str]]:
        return self._distinct("python, abi, platform", selection)

    def _distinct(self, columns: str, selection: Selection) -> list[Any]:
        condition, parameters = self.where(selection)
        return self.rows(f"SELECT DISTINCT {columns} FROM file_facts WHERE {condition}", parameters)

    def is_undated(self, package: str) -> bool:
        """Whether the package's page has been read, and no build of it has ever had a date."""
        page = self.rows(
            "SELECT 1 FROM pages WHERE path = ? AND kind = 'package'", (f"{package}/",)
        )
        return bool(page) and not self.edge_day(Selection(packages=(package,)), newest=True)

    def last_looked_for(self, package: str, variant: str | None = None) -> dt.date | None:
        """When a page that would list the package was last read, or a root that names none."""
        root = None if package in self.root_links() else ""
        [(day,)] = self.rows(
            "SELECT date(max(read_at) / 1000, 'unixepoch') FROM pages WHERE path IN (?, ?, ?)",
            (f"{package}/", f"{variant}/{package}/", root),
        )
        return dt.date.fromisoformat(day) if day else None


def _wheel(row: Sequence[Any]) -> Wheel:
    day = row[2] and dt.date.fromisoformat(row[2])
    checked_at = row[11] and dt.datetime.fromisoformat(row[11])
    return Wheel._make((row[0], row[1], day, *row[3:11], checked_at))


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
