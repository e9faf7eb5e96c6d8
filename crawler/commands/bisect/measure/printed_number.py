"""`--measure output`: reading the last number that a command printed."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\(B)")
_TOKEN = re.compile(
    r"""
      \d{4}-\d\d-\d\d (?:[T ]\d\d:\d\d[\d:.,+-]*)?      # A date.
    | \d+\.\d+\.\w[\w.+]* | 0x[0-9a-f]+                 # A version, or an address.
    | (?:cuda|xpu|mps|cpu):\d+ | \.{2,}
    | (?P<clock> \d+:\d\d (?::\d\d)? (?:\.\d+)? (?!\d) )
    | (?P<sign> (?<![\w.-]) [-\N{MINUS SIGN}] )?
      (?: (?P<special> nan|inf(?:inity)? ) \b
        | (?P<digits>
            (?: (?<!\d,) [1-9]\d{0,2} (?:,\d{3})+ (?!,?\d) | \d+ (?:_\d{3})* | (?=\.\d) )
            (?: \.\d+ | \.(?=e[-+]\d) )? (?: e[-+]?\d+ )?
          )
          (?= [ \t]* (?P<unit> \w* ) )
      )
    | [^\W\d]\w* (?:\.\d+)*                             # A name, such as float32 or v2.1.
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SECONDS = {
    **dict.fromkeys(("ns", "nsec"), 1e-9),
    **dict.fromkeys(("us", "usec", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"), 1e-6),
    **dict.fromkeys(("ms", "msec"), 1e-3),
    **dict.fromkeys(("s", "sec", "seconds"), 1.0),
}
_BYTES = {
    **dict.fromkeys(("B", "bytes"), 1.0),
    "kB": 1e3,
    **{f"{prefix}B": 1000.0**power for power, prefix in enumerate("KMGT", 1)},
    **{f"{prefix}iB": 1024.0**power for power, prefix in enumerate("KMGT", 1)},
}


class UnusableOutputError(Exception):
    """The output does not end in a usable number. The text says why."""


class PrintedNumber(NamedTuple):
    value: float
    unit: str  # Of time or of size, or else empty.
    line: str

    def in_unit(self, unit: str) -> float:
        """Convert it, as `timeit` prints 990 usec in one run and 1.01 msec in the next."""
        for scale in (_SECONDS, _BYTES):
            if unit != self.unit and {unit, self.unit} <= scale.keys():
                return self.value * scale[self.unit] / scale[unit]
        return self.value


def last_number(output: str) -> PrintedNumber:
    """Find the last number outside names, versions and dates. Raises UnusableOutputError."""
    for line in reversed(_ESCAPES.sub("", output).splitlines()):
        tokens = (t for t in _TOKEN.finditer(line) if t["digits"] or t["special"] or t["clock"])
        if not (found := list(tokens)):
            continue
        last = found[-1]
        if last["clock"]:
            raise UnusableOutputError(
                f"its output ends in {last['clock']}, which is not a plain number"
            )
        text = ("-" if last["sign"] else "") + (last["digits"] or last["special"])
        if not math.isfinite(value := float(text.replace(",", ""))):
            raise UnusableOutputError(
                f"the last number in its output is {text[:20]}, which is not finite"
            )
        unit = last["unit"] if last["unit"] in _SECONDS | _BYTES else ""
        return PrintedNumber(value, unit, line[max(0, last.end() - 80) : last.end() + 20].strip())
    what = "no number" if output.strip() else "nothing, so no number,"
    raise UnusableOutputError(f"it printed {what} on standard output")
