"""Finding a day's commits, a commit's nightlies, and the first nightly that contains a commit."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from crawler.catalog.commits import (
    Commits,
    built_commit,
    candidate_commits,
    commits_of,
    days_with_commit,
    store_cuts,
)
from crawler.environment.git import Clone
from crawler.lookup.answer import LookupContext, answer, need_fresh_pages
from crawler.model import log
from crawler.model.absence import Absence
from crawler.model.commits import Cut, is_hash
from crawler.model.days import ONE_DAY, Span, each_day, utc_today
from crawler.model.errors import CannotTellError, InputError
from crawler.model.selection import Selection
from crawler.model.selectors import tidy_value
from crawler.model.settings import Settings
from crawler.model.target import LINUX, one_target
from crawler.model.wheel import LIVE, Record
from crawler.repository.recent import RecentClone
from crawler.repository.source import open_source
from crawler.resolver.resolver import Resolver
from crawler.resolver.unresolvable import Unresolvable, in_doubt

_WHEELS_TO_TRY = 3
_DAYS_AT_A_TIME = 16


NightlyCommits = Mapping[dt.date, Commits]


class Branch(NamedTuple):
    """A clone's nightly branch, oldest first."""

    clone: Clone
    cuts: list[Cut]

    @property
    def days(self) -> Span:
        return Span(self.cuts[0].day, self.cuts[-1].day)

    def main_tips(self) -> list[str]:
        """List main's branches, and the last commit of main that a nightly was cut from."""
        last = self.clone.full_hashes([self.cuts[-1].main])
        return [*self.clone.branches("main"), *last.values()]

    def cuts_having(self, commit: str) -> list[Cut]:
        """List the nightlies that contain a commit by ancestry."""
        mains = self.clone.full_hashes(cut.main for cut in self.cuts)
        having = self.clone.descendants(commit, [*mains.values(), self.cuts[-1].nightly])
        return [cut for cut in self.cuts if mains.get(cut.main) in having or cut.nightly in having]


class DayCommits(NamedTuple):
    """The commits that one day's nightly was built from."""

    commits: Commits
    was_cut_twice: bool
    absence: Absence | None  # If the day has no torch, what that proves.


class Containing(NamedTuple):
    """The first nightly that contains a commit."""

    commit: str
    first: Cut
    is_certain: bool  # False if the clone cannot show that no earlier nightly has it.
    first_installable: dt.date | None = None
    earlier: Unresolvable | None = None  # A day before that one which may install too.
    or_earlier: bool = False  # The commit is older than the first nightly that the branch dates.
    is_unverified: bool = False  # The first installable set is matched by date alone.


class NotContained(NamedTuple):
    """A commit that no nightly in the clone contains."""

    commit: str
    is_certain: bool


@contextmanager
def open_clone(repo: str | None) -> Iterator[Clone]:
    """Read a user's clone where it lies, or a server through our clone of it."""
    source = open_source(repo)
    if source.remote.is_local:
        yield Clone(source.remote.location)
    else:
        log.info(f"Fetching commits from {source.remote}.")
        with source.clone.locked():
            yield RecentClone(source)


def read_branch(settings: Settings, clone: Clone, *, must_store: bool) -> Branch:
    """Read a clone's nightly branch, and store it in the catalog."""
    from crawler.catalog.writer import open_writer
    from crawler.workers import run_until_stopped

    cuts = clone.cuts()

    async def store() -> None:
        async with open_writer(settings) as writer, writer.transaction():
            await store_cuts(writer, cuts)

    try:
        run_until_stopped(store())
    except CannotTellError as error:
        if must_store:
            raise
        log.warning(f"the branch was not stored: {error}")
    return Branch(clone, cuts)


def commits_on(settings: Settings, selection: Selection, day: dt.date) -> DayCommits:
    """Look up a day's commits. Online, read them from one of its wheels."""
    torch = Selection(day, day, ("torch",))

    def question(context: LookupContext) -> DayCommits:
        reader, evidence, gaps = context
        records = reader.records(selection.on(day).of("torch")) or reader.records(torch)
        absence = None if records else evidence.absence(torch)
        if absence and not absence.is_certain:
            gaps.need_days(absence._replace(selection=_any_one_torch(selection)))
        _need_commit(context, day, records)
        return DayCommits(commits_of(reader, day), len(candidate_commits(reader, day)) > 1, absence)

    return answer(settings, selection, question)


def nightlies_of_commit(
    settings: Settings, selection: Selection, commit: str
) -> dict[dt.date, Commits]:
    """Find the nightlies that were cut from a commit. Online, read wheels until one has it."""
    prefix, torch = tidy_value(commit), selection.of("torch")
    if not is_hash(prefix):
        raise InputError(f"{commit!r} is not a commit's hash: give at least 7 hex digits")

    def question(context: LookupContext) -> dict[dt.date, Commits]:
        reader = context.reader
        found = {d: commits_of(reader, d, c) for d, c in days_with_commit(reader, prefix).items()}
        matches = {c for pair in found.values() for c in pair if c and c.startswith(prefix)}
        if len(matches) > 1:
            raise InputError(f"{prefix} is the start of several commits: give more of it")
        if not found and settings.online:
            _need_some_commits(context, torch)
        return found

    return answer(settings, selection, question)


def _need_some_commits(context: LookupContext, torch: Selection) -> None:
    need_fresh_pages(context, torch)
    if torch.first and (
        doubt := context.evidence.doubt(_any_one_torch(torch).between(torch.first, torch.last))
    ):
        context.gaps.need_days(doubt)
    day = context.reader.newest_day(live := torch._replace(states=LIVE))
    while day and len(context.gaps.commits) < _DAYS_AT_A_TIME:
        _need_commit(context, day, context.reader.records(live.on(day)))
        day = context.reader.newest_day(live.between(torch.first, day - ONE_DAY))


def _any_one_torch(selection: Selection) -> Selection:
    """Select the plainest torch, since every torch of a day has the same commit."""
    return Selection(None, None, ("torch",), selection.variants or ("cpu",), platforms=(LINUX,))


def _need_commit(context: LookupContext, day: dt.date, records: list[Record]) -> None:
    """Ask for the day's commit to be read from a few of its wheels, unless it is known."""
    paths = [record.path for record in records if record.wheel.state != "gone"]
    if paths and not built_commit(context.reader, day):
        spread = paths[:: max(1, len(paths) // _WHEELS_TO_TRY)]
        context.gaps.commits.add(tuple(spread[:_WHEELS_TO_TRY]))


def first_containing(
    settings: Settings, selection: Selection, branch: Branch, commit: str, reverted: Collection[Cut]
) -> Containing | NotContained:
    """Find the first nightly that contains a commit.

    With a variant, also find the first that installs, of those in which it is not `reverted`.
    """
    clone, cuts = branch
    mains = clone.full_hashes(cut.main for cut in cuts)
    hits = branch.cuts_having(commit)

    def question(context: LookupContext) -> Containing | NotContained:
        if not hits:
            since = clone.day_of(commit) if clone.since else dt.date.min
            recent = (cut for cut in cuts if cut.day >= since)
            is_whole = not clone.is_shallow and all(cut.main in mains for cut in recent)
            is_current = clone.is_current or _has_every_nightly(context, branch)
            return NotContained(commit, is_whole and is_current)
        first, *_ = hits
        earlier = cuts[: cuts.index(first)]
        if clone.is_shallow or (earlier and earlier[-1].main not in mains):
            return Containing(commit, first, is_certain=False)
        or_earlier = not earlier and commit not in (first.nightly, mains.get(first.main))
        found = Containing(commit, first, is_certain=True, or_earlier=or_earlier)
        kept = [cut for cut in hits if cut not in reverted]
        return _with_installable(context, selection, found, kept) if selection.variants else found

    return answer(settings, selection, question)


def _has_every_nightly(context: LookupContext, branch: Branch) -> bool:
    later = Selection(branch.days.last + ONE_DAY, packages=("torch",))
    past = each_day(branch.days.last + ONE_DAY, utc_today() - ONE_DAY)
    return not context.reader.newest_day(later) and not context.evidence.doubt_about(later, past)


def _with_installable(
    context: LookupContext, selection: Selection, found: Containing, hits: list[Cut]
) -> Containing:
    packages = tuple(dict.fromkeys(("torch", *selection.packages)))
    resolver = Resolver(context.evidence, one_target(selection), packages, context.gaps)
    # Of a day's two cuts, only one may have the commit; then the wheel has to say which it is.
    having = {cut.nightly for cut in hits}
    days = sorted({cut.day for cut in hits})
    days = [day for day in days if having.issuperset(candidate_commits(context.reader, day))]
    first = resolver.first_working(days)
    passed = (resolver.on(day) for day in days if not first or day < first)
    return found._replace(
        first_installable=first,
        earlier=next(in_doubt(passed), None),
        is_unverified=first is not None and not resolver.is_verified(first),
    )
