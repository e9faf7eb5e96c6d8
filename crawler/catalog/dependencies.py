"""Store wheels' dependencies, and find the wheels whose metadata is still unread."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from crawler.catalog.reader import Reader
from crawler.catalog.rows import PATH_COLUMNS
from crawler.catalog.wheel_facts import record_reuploads
from crawler.catalog.writer import FILE_IS, Writer
from crawler.model.names import WheelPath
from crawler.model.selection import Selection
from crawler.model.wheel import Dependencies

_IS_UNREAD = """metadata_id IS NULL
    AND NOT EXISTS (SELECT 1 FROM metadata WHERE id = sidecar_id AND requires NOT NULL)"""


def unread_metadata_files(reader: Reader, selection: Selection) -> dict[bytes, list[WheelPath]]:
    """Map the hash of each unread metadata file to the wheels that share it, newest first."""
    condition, parameters = reader.where(selection)
    rows = reader.stream(
        f"""SELECT {PATH_COLUMNS}, sha256
        FROM file_facts CROSS JOIN metadata ON metadata.id = sidecar_id
        WHERE requires IS NULL AND metadata_id IS NULL AND state != 'gone' AND {condition}
        ORDER BY day DESC""",
        parameters,
    )
    wheels = defaultdict(list)
    for *path, digest in rows:
        wheels[digest].append(WheelPath._make(path))
    return wheels


def advertised_metadata_hash(reader: Reader, wheel: WheelPath) -> bytes | None:
    digest: bytes | None = reader.value(
        f"SELECT sha256 FROM file_facts CROSS JOIN metadata ON metadata.id = sidecar_id"
        f" WHERE ({PATH_COLUMNS}) = (?, ?, ?, ?, ?, ?, ?)",
        wheel,
    )
    return digest


async def store_dependencies(writer: Writer, records: Mapping[bytes, Dependencies]) -> None:
    """Keep METADATA texts by their SHA-256."""
    ids = await writer.metadata_ids(records)
    await writer.db.executemany(
        "UPDATE metadata SET requires = ?, requires_python = ? WHERE id = ? AND requires IS NULL",
        [("\n".join(d.requires), d.requires_python, ids[digest]) for digest, d in records.items()],
    )


async def attach_metadata(writer: Writer, digests: Mapping[WheelPath, bytes]) -> None:
    """Note which stored text was read from each of these very wheels."""
    ids = await writer.metadata_ids(digests.values())
    keys = await writer.file_keys(list(digests))
    rows = [(ids[digest], *key) for key, digest in zip(keys, digests.values(), strict=True)]
    for row in rows:
        changed = await writer.rows(
            f"SELECT id FROM files WHERE metadata_id != ? AND {FILE_IS}", row
        )
        if changed:
            await record_reuploads(writer, [file_id for (file_id,) in changed])
    await writer.db.executemany(f"UPDATE files SET metadata_id = ? WHERE {FILE_IS}", rows)


def unhashed_metadata_files(reader: Reader, selection: Selection) -> list[WheelPath]:
    """Return the wheels whose link advertises a metadata file without its hash."""
    marked = "id IN (SELECT file_id FROM link_marks WHERE unhashed_sidecar)"
    return _paths(reader, selection, f"{marked} AND state != 'gone' AND {_IS_UNREAD}")


def unread_wheels(reader: Reader, selection: Selection) -> list[WheelPath]:
    """Return the wheels whose metadata has not been read, newest first."""
    return _paths(reader, selection, _IS_UNREAD)


def wheels_without_metadata_hash(reader: Reader, selection: Selection) -> list[WheelPath]:
    """Return the wheels whose metadata has no hash on a page to reveal a change."""
    return _paths(reader, selection, "metadata_id NOT NULL AND state != 'gone'")


def _paths(reader: Reader, selection: Selection, rule: str) -> list[WheelPath]:
    condition, parameters = reader.where(selection)
    sql = f"SELECT {PATH_COLUMNS} FROM file_facts WHERE {rule} AND {condition} ORDER BY day DESC"
    return list(map(WheelPath._make, reader.rows(sql, parameters)))
