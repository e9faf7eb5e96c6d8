"""What it proves that no wheel matched, what would tell more, and the sentences for both."""

import datetime as dt
from collections.abc import Sequence
from typing import Literal, NamedTuple

from crawler.model.days import describe_days
from crawler.model.errors import CannotTellError, CrawlerError, NotFoundError
from crawler.model.selection import Selection
from crawler.model.tags import Platform, Python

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
PROGRAM = "torch-nightlies"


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
    """No wheel matched a selection: how that is known, and what would tell more."""

    selection: Selection
    ground: Ground
    remedy: Remedy | None = None  # A known no has one where a narrower probe would ask more.
    uncovered: tuple[dt.date, ...] = ()
    needs_platform: Platform | None = None  # A wheel is there, but only for this newer system.

    @property
    def is_certain(self) -> bool:
        return self.ground not in ("not covered", "page unread")


def options_for(selection: Selection) -> str:
    """Return the command-line options that select the same wheels, states aside."""
    first, last = selection.first, selection.last
    days = {"date": first} if first == last else {"from": first, "to": last}
    lists = {
        "package": selection.packages,
        "variant": selection.variants,
        "python": selection.pythons,
        "platform": selection.platforms,
    }
    named = {**days, **{name: ",".join(map(str, values)) for name, values in lists.items()}}
    return " ".join(f"--{name} {value}" for name, value in named.items() if value)


def command_for(name: str, selection: Selection) -> str:
    return f"{PROGRAM} {name} {options_for(selection)}".rstrip()


def advice(remedy: Remedy | None) -> str:
    """Say in a sentence what to try, or return nothing if there is no remedy."""
    if not remedy:
        return ""
    pages = Selection(packages=remedy.selection.packages)
    return {
        "probe": f"Try: {command_for('probe', remedy.selection)}",
        "crawl": f"Try: {command_for('crawl', pages)}",
        "online": "Try: --online, which fetches what the catalog lacks",
        "import": f"Those names cannot be guessed. If you know one's URL, `{PROGRAM} import` it.",
        "wait": "Builds may still arrive: the index can list a day's wheels two days late.",
        "stale": f"The index has had no build since {remedy.day}, so it may be out of date.",
        "unreadable": f"The index lists names for it that this {PROGRAM} cannot read.",
        "future": "That is in the future.",
    }[remedy.action]


def error_for(is_certain: bool, *lines: str) -> CrawlerError:
    """Join lines into an error that exits 1 for a known no, and 3 for a doubt."""
    return (NotFoundError if is_certain else CannotTellError)("\n".join(filter(None, lines)))


def absence_error(absence: Absence, nearest: Sequence[dt.date] = ()) -> CrawlerError:
    """Make the error for a lookup that found nothing."""
    selection, hint = absence.selection, ""
    if nearest:
        again = command_for("query", selection.on(min(nearest)))
        hint = f"Nearest days with a match: {' and '.join(map(str, nearest))}. See: {again}"
    step = advice(absence.remedy)
    if absence.ground == "not found" and step:
        step = f"A narrower probe tries more names. {step}"
    return error_for(absence.is_certain, _verdict(absence), hint, step)


def may_be_more(doubt: Absence) -> str:
    return f"There may be more: {not_covered(doubt)}. {advice(doubt.remedy)}"


def not_covered(doubt: Absence) -> str:
    days = describe_days(doubt.uncovered) or f"every day up to {doubt.selection.last}"
    return f"the catalog does not cover {days}"


def never_built(selection: Selection) -> str:
    return f"macOS has no {' or '.join(selection.variants)}; its builds are in cpu"


def other_pythons(pythons: Sequence[Python]) -> str:
    """Return a sentence to append that names these Pythons, or nothing if there are none."""
    names = ", ".join(map(str, pythons))
    return f" There are builds for Python {names}: choose one with --python." if names else ""


def _verdict(absence: Absence) -> str:
    selection = absence.selection
    days = describe_days(selection.days())
    match absence.ground:
        case "not listed":
            return f"None built: the index listed no matching wheel for {days}."
        case "not found":
            return f"Probed, not found: no matching wheel answered for {days}."
        case "other state":
            return f"No matching wheel is {' or '.join(selection.states)} for {days}."
        case "undated":
            names = ", ".join(selection.packages)
            return f"The index lists no dated builds of {names}: look without a date."
        case "never built":
            return f"None built: {never_built(selection)}."
        case "not on its page":
            return (
                "No wheel in the catalog matches. Days that it does not cover may have one."
                f" {advice(Remedy('probe', selection))}"
            )
        case "page unread":
            return "No wheel in the catalog matches, but it has not read those packages' pages."
        case "not covered":
            return f"Cannot tell: {not_covered(absence)}."
