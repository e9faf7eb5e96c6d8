"""Look up wheels in the catalog."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Iterable, Iterator

from crawler.cli import options
from crawler.cli.notices import describe_notice
from crawler.cli.output import note, print_lines
from crawler.lookup.wheels import Lookup, look_up
from crawler.messages.absence import absence_error, may_be_more
from crawler.messages.wheel_formats import WHEEL_FORMATS
from crawler.model.days import describe_age
from crawler.model.errors import NotFoundError
from crawler.model.notices import Notice
from crawler.model.text import count
from crawler.model.wheel import Wheel
from crawler.request.arguments import interpret

EXAMPLE = "--date 2023-06-01 --package torch"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_naming(parser, "default: everything")
    options.add_selection(parser)
    options.add_state(parser, "listed, unlisted, unchecked or gone")
    options.add_online(parser)
    options.add_format(parser, *WHEEL_FORMATS)


def run(arguments: argparse.Namespace) -> int:
    settings, named = options.settings_from(arguments), options.named_from(arguments)
    request = interpret(settings, named)
    selection, latest = request.selection, request.latest
    # They follow the wheels, where a long table cannot hide them.
    notices: list[Notice | str] = []
    if not settings.online:
        settings = settings._replace(notify=notices.append)
    hides_gone = arguments.format == "urls" and "gone" not in selection.states
    states: Counter[str] = Counter()

    def shown(wheels: Iterable[Wheel]) -> Iterator[Wheel]:
        for wheel in wheels:
            states[wheel.state] += 1
            if not (hides_gone and wheel.state == "gone"):
                yield wheel

    with look_up(settings, selection, latest=latest) as found:
        if found.latest:
            note(f"The newest match is from {found.latest}: {describe_age(found.latest)}.")
        has_listener = print_lines(WHEEL_FORMATS[arguments.format](shown(found.wheels)))
    if has_listener:
        note(*(line for notice in notices for line in describe_notice(notice)))
        note(*_caveats(found, states["unchecked"]))
    if found.absence:
        raise absence_error(found.absence, found.nearest)
    if hides_gone and states["gone"]:
        message = f"Left out {count(states['gone'], 'gone wheel')}; --state gone shows them."
        if states["gone"] == states.total():
            raise NotFoundError(message)
        note(message)
    return 0


def _caveats(found: Lookup, unchecked: int) -> Iterator[str]:
    if unchecked:
        yield (
            f"{count(unchecked, 'wheel')} unchecked: on record, but the URL may be dead,"
            " as PyTorch purges old nightlies."
        )
    for absence in found.missing:
        names = ", ".join(map(str, absence.selection.limits or absence.selection.packages))
        yield from f"{names}: {absence_error(absence)}".splitlines()
    if found.doubt:
        yield may_be_more(found.doubt)
