"""What it means that no wheel matched, and what would tell more."""

import datetime as dt
from typing import Literal, NamedTuple

from crawler.model.selection import Selection

Ground = Literal[
    "not listed",  # Pages that covered those days had none.
    "not found",  # Probes asked for the likely names.
    "other state",  # Some match, but for their state.
    "undated",  # The package has no nightlies at all.
    "never built",  # The variant's hardware does not exist on that system.
    "not on its page",  # No day was named, and the package's page has none.
    "not covered",
    "page unread",
]


class Remedy(NamedTuple):
    """What would settle a doubt, or why no command can."""

    action: Literal[
        "probe",
        "crawl",
        "online",
        "import",  # The names cannot be guessed, so someone has to know one.
        "wait",  # Uploads may still come.
        "stale",  # The index has nothing newer than `day`.
        "unreadable",  # The page has names that this release cannot read.
        "future",
    ]
    selection: Selection = Selection()
    day: dt.date | None = None


class Retirement(NamedTuple):
    """A variant for which a package is no longer built."""

    last_known: dt.date
    is_certain: bool  # If not, its own page is all there is to go by, and that may be stale.
    is_dated: bool = False  # Whether the evidence shows that `last_known` was its last day.


class Absence(NamedTuple):
    selection: Selection
    ground: Ground
    remedy: Remedy | None = None  # A known no has one where a narrower probe would ask more.
    uncovered: tuple[dt.date, ...] = ()

    @property
    def is_certain(self) -> bool:
        return self.ground not in ("not covered", "page unread")
