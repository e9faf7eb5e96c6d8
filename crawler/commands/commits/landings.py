"""Find a pull request's commit, and follow a change through its reverts and re-lands on main."""

from __future__ import annotations

import datetime as dt
import re
from typing import Literal, NamedTuple

from crawler.commands.commits.nightlies import Branch
from crawler.commands.commits.releases import steps_of
from crawler.model.commits import Cut
from crawler.model.days import ONE_DAY, utc_today
from crawler.model.errors import CannotTellError, InputError, NotFoundError
from crawler.model.text import redact

_PULL_REQUEST = re.compile(
    r"(?:(?:pytorch/pytorch|PR ?)?#|(?:https?://)?(?:www\.)?github\.com/pytorch/pytorch/pull/)"
    r"([0-9]{1,9})(?:[/?#]\S*)?",
    re.I,
)


class Event(NamedTuple):
    """A commit that brings a change to main, or takes it away."""

    kind: Literal["landed", "reverted", "relanded"]
    commit: str
    nightlies: list[Cut]  # Those that were cut after it.

    @property
    def first_nightly(self) -> dt.date | None:
        return self.nightlies[0].day if self.nightlies else None


def parse_pull_request(text: str) -> int | None:
    """Read `#182737` or a pull request's URL. Return None for what may name a commit."""
    if match := _PULL_REQUEST.fullmatch(text.strip().strip("()<>")):
        return int(match[1])
    if "://" in text or text.lstrip().startswith("#"):
        raise InputError(
            f"{redact(text)!r} is not a pull request of pytorch/pytorch:"
            " give its URL, its number as '#182737', or a commit"
        )
    return None


def first_landing(branch: Branch, number: int) -> str:
    """Find the commit that first merged a pull request: into main, or else into a release."""
    clone, main = branch.clone, branch.main_tips()
    tags = [f"refs/tags/{tag.name}" for tag in clone.tags()]

    def about_it(tips: list[str]) -> dict[str, bool]:
        """Map the commits that merge it to True and its reverts to False, oldest first."""
        messages = clone.messages(tips, [str(number)]) if tips else {}
        return {
            commit: message.pull_request == number or not message.is_revert
            for commit, message in reversed(messages.items())
            if message.pull_request == number or number in message.about
        }

    def earliest(tips: list[str]) -> str | None:
        return next((commit for commit, merges in about_it(tips).items() if merges), None)

    found = None
    while True:
        # A revert, or a cherry-pick alone, may be of a landing that is older than what is here.
        clone.search(lambda: next(iter(about_it(main).values()), False))
        if not (earlier := earliest(main) or earliest(tags)) or earlier == found:
            break
        clone.cover(found := earlier)
    if found:
        return found
    raise _not_merged(branch, number, max(map(clone.day_of, main), default=None))


def _not_merged(branch: Branch, number: int, until: dt.date | None) -> Exception:
    clone = branch.clone
    merges = f"no commit of main in {clone.name} merges #{number}"
    if clone.since:
        return CannotTellError(
            f"Cannot tell: #{number} has not been merged since {clone.since}, and older history was"
            " not fetched. If it is older, give its commit, or a whole clone with --repo PATH."
        )
    is_current = clone.is_current or (until and until >= utc_today() - ONE_DAY)
    if clone.is_shallow or not is_current:
        return CannotTellError(
            f"Cannot tell: {merges}, but the clone is shallow or may be out of date."
            f" Try: {clone.fetch_command}"
        )
    return NotFoundError(f"Not merged: up to {until}, {merges}.")


def events_of(branch: Branch, commit: str) -> list[Event]:
    """List a commit's landing, and each revert and re-land of it on main, oldest first."""
    events = [Event("landed", commit, branch.cuts_having(commit))]
    main = branch.main_tips()
    if events[0].nightlies or any(branch.clone.is_ancestor(commit, of=tip) for tip in main):
        steps, _ = steps_of(branch.clone, commit, main)
        for step in steps:
            if step.makes == (events[-1].kind == "reverted"):
                nightlies = branch.cuts_having(step.commit)
                events.append(
                    Event("relanded" if step.makes else "reverted", step.commit, nightlies)
                )
    return events


def cuts_without(events: list[Event]) -> set[Cut]:
    """Return the nightlies in which the change stands reverted."""
    last = {cut: event.kind for event in events for cut in event.nightlies}
    return {cut for cut, kind in last.items() if kind == "reverted"}
