"""Wheels in each output format, a line at a time."""

from collections.abc import Callable, Iterable, Iterator

from crawler.messages.wheel_table import wheel_table
from crawler.model.text import plain
from crawler.model.wheel import Wheel


def _json_lines(wheels: Iterable[Wheel]) -> Iterator[str]:
    """As `json.dumps` indents it, which would hold the whole text, and is ten times slower."""
    import json

    encode = json.JSONEncoder(separators=(",\n    ", ": "), default=plain).encode
    opening = "["
    for wheel in wheels:
        yield f"{opening}\n  {{\n    {encode(wheel._asdict())[1:-1]}"
        opening = "  },"
    yield "[]" if opening == "[" else "  }\n]"


def _csv_lines(wheels: Iterable[Wheel]) -> Iterator[str]:
    import csv

    class Line:
        write = str  # `writerow` returns what this does.

    row = csv.writer(Line, lineterminator="").writerow
    yield row(Wheel._fields)
    yield from (row([field and plain(field) for field in wheel]) for wheel in wheels)


WHEEL_FORMATS: dict[str, Callable[[Iterable[Wheel]], Iterator[str]]] = {
    "table": wheel_table,
    "json": _json_lines,
    "csv": _csv_lines,
    "urls": lambda wheels: (wheel.url for wheel in wheels),
}
