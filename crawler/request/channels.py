"""Choose a request's channel, and refuse what only nightlies have."""

from collections.abc import Collection, Mapping

from crawler.model import log
from crawler.model.builds import Channel
from crawler.model.errors import InputError
from crawler.model.selection import Selection


def with_release(
    selection: Selection, version: str, given: Channel | None, named: Collection[Channel]
) -> Selection:
    """Narrow the selection to a version of its first package.

    `given` is `--channel`, and `named` has the channels that an `rc` or a URL gave.
    """
    release = f"{selection.first_package} {version}"
    if given == "nightly":
        raise InputError(
            f"{release} is a release, and --channel nightly has none. Give a day or latest, or"
            " write a version as in 2.9.0.dev for its last nightly."
        )
    own: Channel = "test" if "test" in named else "stable"
    if given and named and given not in named:
        raise InputError(f"Two channels are named: {own} for {release}, and {given} by --channel.")
    return selection._replace(release=version, channel=given or own)


def note_candidate_number(version: str) -> None:
    log.info(
        f"Taking the candidate of {version} that the test channel holds now. Its number cannot be"
        " chosen: each candidate replaces the last, under the same name."
    )


def describe_releases(selection: Selection) -> str:
    if not selection.release:
        return f"--channel {selection.channel}"
    kind = "release" if selection.channel == "stable" else "candidate"
    return f"the {kind} {selection.first_package} {selection.release}"


def refuse_days(
    selection: Selection, days: Mapping[str, object], *, latest: bool, as_of_day: bool
) -> None:
    """Refuse the options that name days, given by name, unless nightlies are selected."""
    if selection.channel == "nightly":
        return
    named = describe_releases(selection)
    for option, value in days.items():
        if value is not None:
            day = f"the day {value}" if option == "--date" else f"{option} {value}"
            raise InputError(f"Both {named} and {day} are named, but only nightlies have days.")
    if latest and selection.release:
        raise InputError(f"Both {named} and the latest are named. Give one of them.")
    if as_of_day:
        raise InputError(
            f"--as-of-day needs a nightly's day, and {named} has none: the index does not tell"
            " when a release came out."
        )
