"""Masking the secrets in URLs, in any text that is shown or stored."""

import re
from collections.abc import Iterable, Iterator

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


def redact(text: str) -> str:
    """The text for showing or storing: `****` stands for the credentials and query of each URL.

    The user's name goes too, as a token often takes its place. Redact before you shorten a text.
    """
    if "@" in text or "://" in text:
        text = re.sub(_USERINFO, _masked_userinfo, text, flags=re.MULTILINE)
    return re.sub(_QUERY, rf"\1{_MASK}", text) if "?" in text else text


def _masked_userinfo(found: re.Match[str]) -> str:
    return found[0] if re.fullmatch(_PUBLIC_USERINFO, found[0]) else _MASK


def redact_stream(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A program's output, redacted. A last word is held back, as it may be a part of a URL."""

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
