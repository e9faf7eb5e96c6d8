"""What operations point out along the way."""

from crawler.messages.absence import PROGRAM
from crawler.model.days import describe_days
from crawler.model.notices import (
    AwaitingWriter,
    Downloading,
    NeverCrawled,
    Notice,
    Probing,
    ReleaseApproximated,
    Setbacks,
    UnknownName,
)
from crawler.model.text import describe_size, suggestion
from crawler.model.variants import variant_suggestion

_MOST_SETBACKS = 10


def describe_notice(notice: Notice) -> list[str]:
    match notice:
        case NeverCrawled(failure=str(failure)):
            return [f"No crawl has succeeded yet. The last one ended with: {failure}"]
        case NeverCrawled():
            return [
                "No crawl has run yet, so the catalog holds only its built-in history and any"
                f" imports. Run `make crawl` or `{PROGRAM} crawl`."
            ]
        case UnknownName(kind=kind, name=name, known=known):
            hint = (suggestion if kind == "package" else variant_suggestion)(name, known)
            return [f"The catalog has no {kind} {name!r}.{hint}"]
        case Probing(selection=selection):
            return [
                f"Probing {describe_days(selection.days())} for {', '.join(selection.packages)}."
            ]
        case ReleaseApproximated(release=release, day=day):
            return [
                f"torch {release} is taken as its last nightly, of {day}. That only approximates"
                " the release, which is branched at about that time, and then gets cherry-picks."
            ]
        case Downloading(filename=filename, size=size):
            whole = f"all {describe_size(size)}" if size else "the whole"
            return [f"The host gives no hash of {filename}: downloading {whole} of it to get one."]
        case AwaitingWriter():
            return ["Waiting for another writer of the catalog to finish."]
        case Setbacks(problems=problems):
            lines = [f"Warning: {problem}" for problem in problems[:_MOST_SETBACKS]]
            more = len(problems) - len(lines)
            return [*lines, f"And {more:,} more warnings."] if more else lines
    raise TypeError(notice)
