"""The files that people give us, as text."""

from __future__ import annotations

import math
import os
import re
import sys
from contextlib import nullcontext
from typing import NamedTuple

from charset_normalizer import from_bytes

from crawler.formats.selectors import TYPOGRAPHY
from crawler.model.errors import InputError

# What we read and edit is ASCII, so any other 8-bit encoding passes through Latin-1 unharmed.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "latin_1"]


class UserText(NamedTuple):
    text: str
    encoding: str
    mark: bytes  # The byte order mark, if there was one.

    def encode(self, text: str) -> bytes:
        """Other text, saved as this was."""
        return self.mark + text.encode(self.encoding)


def decode(data: bytes) -> UserText:
    match = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    ).best()
    assert match is not None, "Latin-1 reads anything"
    text, encoding = str(match), match.encoding
    if encoding in ("utf_16", "utf_32"):
        encoding += "_le" if data.startswith(b"\xff") else "_be"
    return UserText(text, encoding, data[: len(data) - len(text.encode(encoding))])


def read_user_text(name: str, limit: int) -> UserText:
    """`-` is standard input."""
    try:
        with (
            nullcontext(sys.stdin.buffer)
            if name == "-"
            else open(os.path.expanduser(name), "rb") as file
        ):
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    if len(data) > limit:
        raise InputError(f"{name} is past the limit of {limit // 2**20} MiB")
    return decode(data)


def tidy(text: str) -> str:
    """Undo what terminals, JSON, HTML, word processors and chat clients do to a pasted text."""
    text = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text.translate(_PASTED))
    text = re.sub(r"(?i)\\u002b|&(?:#43|#x2b|plus);", "+", text).replace("\\/", "/")
    return re.sub(r"\r\n?", "\n", text)


_PASTED = {
    **TYPOGRAPHY,
    **dict.fromkeys((0, 0x200B, 0xAD), ""),  # NULs are UTF-16 that has no mark.
    **dict.fromkeys((0x2018, 0x2019), "'"),
    **dict.fromkeys((0x201C, 0x201D), '"'),
}
