"""Format text for people to read, and redact the secrets in it."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable, Iterator, Sequence

_MASK = "****"
_MOST_BYTES_HELD = 2**16
# Patterns stay text until they are needed, as compiling them would slow a plain lookup.
_USERINFO = r"""(?x)
    # A URL that was taken for a file's path has lost a slash.
    (?: (?<=\w://) | (?: (?<=http:[/\\]) | (?<=https:[/\\]) ) (?!/) ) (?:
        # After a colon that starts no port comes a password, even with a raw /, # or space in it.
        (?: [^\s/:\[]* : (?! \d* (?:[/?\#\s'"`),:;]|\.?$) | \$\{ ) | [\w-]+ : (?=/) )
        (?: (?:(?!://)\S)* (?=@ (?:(?:[\w-]+\.)+[a-z]{2,} | \d+\.\d+\.\d+\.\d+ | localhost) \b)
          | [^\s/]* (?=@)
          | (?:(?!://).)*? (?=@\w)
          | [^\s/'"]+ (?=[\s'"]|$)  # A message cut it short.
        )
      | [^\s/]+ (?=@)
    )
    # A proxy is often given without a scheme.
    | (?<![^\s='"]) [\w.%@\\-]+ : (?!\\) [^\s/'"]{1,4096} (?=@ (?!sha256:) [\w.-]+ (?::\d|/))
"""
# The user of ssh, and a variable that pip expands, are no secrets.
_PUBLIC_USERINFO = r"git|(?:[\w.-]+:|\$\{\w+\}:)?\$\{\w+\}"
# pip's errors show a query after a path alone.
_QUERY = r"""(://(?:(?!://)[^\s?'"])*\?|/[\w.%+~-]*\?(?=[\w.-]+=))[\w%][^\s'"`<>#]*(?<![).,:;])"""


def printable(text: str) -> str:
    """Escape control characters and line ends, so outside text cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def describe_size(size: float) -> str:
    unit, scale = ("GB", 1e9) if size >= 1e9 else ("MB", 1e6) if size >= 1e6 else ("kB", 1e3)
    return f"{size / scale:.1f} {unit}"


def timestamp(moment: dt.datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def align(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay rows out as lines of left-aligned columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def suggestion(mistyped: str, known: Iterable[str]) -> str:
    """Suggest close names in a sentence to append to a message, which is empty if none is."""
    from difflib import get_close_matches

    close = get_close_matches(mistyped, sorted(known), n=3, cutoff=0.7)
    return f" Did you mean {' or '.join(close)}?" if close else ""


def plain(value: object) -> str:
    """Format a time in UTC with a Z, and anything else as it prints."""
    return timestamp(value) if isinstance(value, dt.datetime) else str(value)


def redact(text: str) -> str:
    """Replace the credentials and query of each URL with `****`, for showing or storing.

    The user's name goes too, as a token often takes its place. Redact before you shorten a text.
    """
    if "@" in text or "://" in text:
        text = re.sub(_USERINFO, _masked_userinfo, text, flags=re.MULTILINE)
    return re.sub(_QUERY, rf"\1{_MASK}", text) if "?" in text else text


def _masked_userinfo(found: re.Match[str]) -> str:
    return found[0] if re.fullmatch(_PUBLIC_USERINFO, found[0]) else _MASK


def redact_stream(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Redact a program's output. A last word is held back, as it may be a part of a URL."""

    def redacted(data: bytes) -> bytes:
        return redact(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    held = b""
    for chunk in chunks:
        held += chunk
        end = max(held.rfind(b"\n"), held.rfind(b"\r")) + 1
        if b"://" not in held[end:] or len(held) - end > _MOST_BYTES_HELD:
            end = max(end, held.rfind(b" ") + 1)
        if len(held) - end > _MOST_BYTES_HELD:
            end = len(held)
        if end:
            yield redacted(held[:end])
        held = held[end:]
    if held:
        yield redacted(held)
