"""What operations point out along the way."""

from crawler.messages.absence import PROGRAM
from crawler.model.notices import NeverCrawled, Notice, Setbacks, UnknownName
from crawler.model.text import suggestion

_MOST_SETBACKS = 10


def describe_notice(notice: Notice) -> list[str]:
    match notice:
        case NeverCrawled():
            return [
                "No crawl has run yet, so the catalog holds only its built-in history and any"
                f" imports. Run `make crawl` or `{PROGRAM} crawl`."
            ]
        case UnknownName(kind=kind, name=name, known=known):
            return [f"The catalog has no {kind} {name!r}.{suggestion(name, known)}"]
        case Setbacks(problems=problems):
            lines = [f"Warning: {problem}" for problem in problems[:_MOST_SETBACKS]]
            more = len(problems) - len(lines)
            return [*lines, f"And {more:,} more warnings."] if more else lines
    raise TypeError(notice)
