"""Find the first release that has a commit's change, by ancestry or as a cherry-pick."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from crawler.environment.git import Clone
from crawler.model.commits import REFERRING_WORDS, Message, Tag
from crawler.model.errors import InputError
from crawler.repository.remote import SourceError

Proof = Literal["ancestry", "cherry_picked_from", "pull_request", "patch", "revert"]


class Step(NamedTuple):
    """A commit that makes the change, or undoes it."""

    commit: str
    makes: bool
    proof: Proof


class Tagged(NamedTuple):
    """A tag, and the last commit before it that makes or undoes the change."""

    tag: Tag
    step: Step


class Releases(NamedTuple):
    """What a clone's tags say about a change."""

    first: Tagged | None = None
    first_candidate: Tagged | None = None
    reverted: Tagged | None = None  # The lowest release that has lost it, above `first` if any.
    newest: Tag | None = None  # The highest release that was looked at.
    doubt: str | None = None  # Why a release that has it, or a lower one, may have been missed.


def first_release(clone: Clone, commit: str) -> Releases:
    """Find the lowest release and the lowest candidate that have a commit's change."""
    update = "" if clone.is_current else f" Try: {clone.fetch_tags_command}"
    if clone.is_shallow:
        return Releases(doubt=f"the clone is shallow.{update}")
    tags = clone.tags()
    releases = [tag for tag in tags if tag.is_release]
    steps, doubt = steps_of(clone, commit, [f"refs/tags/{tag.name}" for tag in tags])
    last = {tag: step for step in steps for tag in clone.tags(containing=step.commit)}
    tagged = [Tagged(tag, last[tag]) for tag in tags if tag in last]
    first = next((one for one in tagged if one.step.makes and one.tag.is_release), None)
    candidates = (one for one in tagged if one.step.makes and not one.tag.is_release)
    lost = (one for one in tagged if not one.step.makes and one.tag.is_release)
    if not releases:
        doubt = f"the clone has no tag of a release.{update}"
    elif first and not _has_release_before(first.tag, releases):
        doubt = f"the clone has no tag of the release before {first.tag.version}.{update}"
    return Releases(
        first=first,
        first_candidate=next(candidates, None),
        reverted=next((one for one in lost if not first or one.tag > first.tag), None),
        newest=max(releases, default=None),
        doubt=doubt,
    )


def _has_release_before(tag: Tag, releases: list[Tag]) -> bool:
    """Tell whether the clone has 2.9.0 for 2.9.1, any 2.8 for 2.9.0, or any 1 for 2.0.0."""
    numbers = list(tag.numbers)
    while numbers and not numbers[-1]:
        numbers.pop()
    before = (*numbers[:-1], *(number - 1 for number in numbers[-1:]))
    return any(other.numbers[: len(before)] == before for other in releases)


def steps_of(clone: Clone, commit: str, tips: list[str]) -> tuple[list[Step], str | None]:
    """List the commits that make or undo the change, parents first, and any doubt about them."""
    if not tips:
        return [], None
    since = [*tips, f"^{commit}"]
    own, doubt = clone.message_of(commit), None
    try:
        patches = clone.matching_patches(commit, since)
    except (InputError, SourceError):
        patches, doubt = {}, "the clone lacks the files that would show a copy of the patch."
    messages = clone.messages(since, [*REFERRING_WORDS, *map(str, own.about)])
    steps = {one: Step(one, makes, "patch") for one, makes in patches.items()}
    for one, message in messages.items():
        if message.about & own.about and not _is_earlier_landing(clone, message, commit):
            steps[one] = Step(one, message.is_revert == own.is_revert, "pull_request")
    for original in clone.full_hashes(own.picked_from).values():
        steps[original] = Step(original, True, "cherry_picked_from")
    steps[commit] = Step(commit, True, "ancestry")
    _follow_hashes(steps, messages)
    later = [steps[one] for one in clone.history(since) if one in steps]
    return [steps[commit], *later], doubt


def _is_earlier_landing(clone: Clone, message: Message, commit: str) -> bool:
    """Tell whether a cherry-pick is of what the pull request was before it landed again."""
    originals = clone.full_hashes(message.picked_from).values() if message.picked_from else ()
    return bool(originals) and all(
        one != commit and clone.is_ancestor(one, of=commit) for one in originals
    )


def _follow_hashes(steps: dict[str, Step], messages: Mapping[str, Message]) -> None:
    """Add the cherry-picks and the reverts of the steps, and theirs in turn."""

    def named(hashes: Iterable[str]) -> Step | None:
        return next(
            (s for start in hashes for s in steps.values() if s.commit.startswith(start)), None
        )

    waiting, before = dict(messages), None
    while before != len(waiting):
        before = len(waiting)
        for commit, message in reversed(list(waiting.items())):
            if step := named(message.reverts):
                steps[commit] = Step(commit, not step.makes, "revert")
            elif step := named(message.picked_from):
                steps[commit] = Step(commit, step.makes, "cherry_picked_from")
            else:
                continue
            del waiting[commit]
