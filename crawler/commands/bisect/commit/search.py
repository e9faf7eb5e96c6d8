"""`--to-commit`: going on from the two builds of an answer to the commits between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from crawler.commands.bisect.budget import RunsUsedUpError, explain_cap
from crawler.commands.bisect.commit.culprit import CommitRange, CommitResult, find_commit
from crawler.commands.bisect.commit.mixing import MixingTestbed
from crawler.commands.bisect.commit.report import CommitReport
from crawler.commands.bisect.search import Build, Judge, Step, Testbed, UntestableError
from crawler.commands.bisect.stages import Answer
from crawler.commands.bisect.testbed import InstallingTestbed
from crawler.model import log
from crawler.model.commits import Commit, parse_message
from crawler.model.text import count
from crawler.repository.source import Source, SourceError

# Makes the judge of mixes, given the step of the bad build, which they are compared with.
MixJudgeFactory = Callable[[Testbed, Step], Judge]


def search_commits(
    answer: Answer, source: Source, installing: InstallingTestbed, judge_for: MixJudgeFactory
) -> CommitReport:
    """Find what made the difference in a finished search. An obstacle is reported, not raised."""
    if answer.unconfirmed:
        return _not_searched(f"the verdict of {answer.unconfirmed.build} was not confirmed")
    search = answer.search
    old, *_, new = search.bracket()
    testbed, between = MixingTestbed(installing, source), None
    log.progress(f"Reading the commits between {old} and {new} from {source.remote}.")
    try:
        start, end = (_commit_of(build, testbed, source) for build in (old, new))
        between = CommitRange(old, new, search.find_fix, start, source.commits_between(start, end))
        log.progress(
            f"{count(len(between.commits), 'commit')}, of which {len(between.python)} can be tested"
            " without building."
        )
        testbed.fetch(between.commits)
        judge = judge_for(testbed, search.steps[answer.bad])
        result = find_commit(between, testbed, judge, search.steps)
    except (SourceError, UntestableError) as error:
        return _not_searched(str(error), between)
    except RunsUsedUpError:
        more = " Those two are confirmed, and the search among their commits is not finished."
        raise explain_cap(installing.state, (old, new), more) from None
    if result.commit:
        result = replace(result, notes=[*result.notes, *_originals_of(result.commit, source)])
    return CommitReport(result, between)


def _not_searched(reason: str, between: CommitRange | None = None) -> CommitReport:
    """Report why the commit was not found, with the commits if they are known."""
    note = f"The commits could not be searched: {reason.rstrip('.')}."
    return CommitReport(
        CommitResult("unknown", [note], candidates=between.commits if between else []), between
    )


def _commit_of(build: Build, testbed: MixingTestbed, source: Source) -> str:
    if not (built := testbed.built_commit(build)):
        raise SourceError(f"the torch of {build} does not say which commit it was built from")
    return source.main_commit(built)


def _originals_of(commit: Commit, source: Source) -> list[str]:
    """Say what a cherry-pick was picked from, in a sentence each."""
    message = parse_message(source.commit_objects([commit.hash])[commit.hash].message)
    numbers = set() if message.is_revert else set(message.about) - {commit.pull_request}
    notes = []
    for original in message.picked_from:
        try:
            number = parse_message(source.commit_objects([original])[original].message).pull_request
        except SourceError:  # It may be abbreviated, or lie in a fork.
            number = None
        notes.append(f"It is a cherry-pick of {original}" + (f" (#{number})." if number else "."))
        numbers.discard(number)
    return [*notes, *(f"It carries the change of #{number}." for number in sorted(numbers))]
