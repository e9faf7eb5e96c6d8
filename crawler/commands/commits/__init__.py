"""Map nightlies to PyTorch commits.

HASH finds the nightly that a commit belongs to, and --date looks a day up.
--repo reads the nightly branch of a repository into the catalog.
--contains finds the first nightly and the first release that have a commit or a pull request.
"""

from __future__ import annotations

import argparse
import datetime as dt
import re

from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.commands.commits.landings import (
    Event,
    cuts_without,
    events_of,
    first_landing,
    parse_pull_request,
)
from crawler.commands.commits.nightlies import (
    Branch,
    Containing,
    DayCommits,
    NightlyCommits,
    NotContained,
    commits_on,
    first_containing,
    nightlies_of_commit,
    open_clone,
    read_branch,
)
from crawler.commands.commits.releases import Proof, Releases, Tagged, first_release
from crawler.model.absence import PROGRAM, advice
from crawler.model.errors import CannotTellError, InputError, NotFoundError
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.text import align, count
from crawler.resolver.unresolvable import reason_of

EXAMPLE = "--date 2026-04-13 --online"
_PROOFS: dict[Proof, str] = {
    "ancestry": "by ancestry",
    "cherry_picked_from": "as a cherry-pick: {} is linked to it by `cherry picked from commit`",
    "pull_request": "as a cherry-pick or a re-land: {} has its pull request's number",
    "patch": "as a cherry-pick or a re-land: {} has the same patch",
    "revert": "as {} undoes its revert",
}
_EVENTS = {"landed": "Landed", "reverted": "Reverted", "relanded": "Re-landed"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--repo", metavar="PATH_OR_URL", help="a clone of pytorch/pytorch, or a server"
    )
    exclusive = parser.add_mutually_exclusive_group()
    parser.add_argument(
        "hash", nargs="?", metavar="HASH", help="a git_version, or a commit of main"
    )
    parser.add_argument("--from", dest="start", metavar="DAY", help="where --online looks for HASH")
    parser.add_argument("--to", dest="end", metavar="DAY", help="likewise")
    exclusive.add_argument("--date", metavar="DAY", help="show that nightly's commits")
    exclusive.add_argument(
        "--contains", metavar="REV", help="a commit, or a pull request as '#N' or its URL"
    )
    options.add_packages_and_variants(parser)
    options.add_pythons_and_platforms(parser)
    options.add_online(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, selection = options.settings_from(arguments), options.selection_from(arguments)
    commit, revision = arguments.hash, arguments.contains
    if commit is not None and revision is not None:
        raise InputError("give HASH or --contains, not both")
    if revision is not None:
        if arguments.repo is None and not settings.online:
            raise InputError("--contains needs --online, or a clone of PyTorch with --repo PATH")
        parse_pull_request(revision)  # A mistake is told before anything is fetched.
    elif arguments.repo is None:
        if arguments.date is None and commit is None:
            raise InputError("give HASH, --date DAY, --contains REV, or --repo PATH")
        _look_up(arguments, settings, selection, None)
        return 0
    with open_clone(arguments.repo) as clone:
        branch = read_branch(settings, clone, must_store=revision is None)
        _look_up(arguments, settings, selection, branch)
    return 0


def _look_up(
    arguments: argparse.Namespace, settings: Settings, selection: Selection, branch: Branch | None
) -> None:
    form, commit, revision = arguments.format, arguments.hash, arguments.contains
    if commit is not None and (days := nightlies_of_commit(settings, selection, commit)):
        _show_nightlies(days, form)
    elif branch and (revision := revision if commit is None else commit) is not None:
        _answer_contains(settings, selection, branch, revision.strip(), form)
    elif commit is not None:
        reading = (
            "" if settings.online else " For a git_version, --online reads it from the wheels."
        )
        raise CannotTellError(
            f"Cannot tell: no nightly in the catalog is known by {commit}.{reading}"
            f" For any commit, use --contains with --online, or name a clone with --repo PATH."
        )
    elif selection.first and arguments.date is not None:
        _show_day(selection.first, commits_on(settings, selection, selection.first), form)
    elif branch:
        _show_branch(branch, form)


def _answer_contains(
    settings: Settings, selection: Selection, branch: Branch, revision: str, form: str
) -> None:
    clone, number = branch.clone, parse_pull_request(revision)
    if re.fullmatch(r"[0-9]{1,6}", revision):
        if clone.is_current or not clone.full_hashes([revision]):
            number = int(revision)
        else:
            note(f"{revision} is taken as a commit. For the pull request, write '#{revision}'.")
    commit = clone.commit_of(revision) if number is None else first_landing(branch, number)
    clone.cover(commit)
    events, releases = events_of(branch, commit), first_release(clone, commit)
    reverted = cuts_without(events)
    if number is not None:  # A pull request is what it was when it last landed.
        commit = next(event.commit for event in reversed(events) if event.kind != "reverted")
    found = first_containing(settings, selection, branch, commit, reverted)
    if isinstance(found, Containing) and number is not None and found.first in reverted:
        found = NotContained(commit, is_certain=True)
    if not (isinstance(found, Containing) and found.is_certain):
        for label, text in _event_rows(events) if number is not None or events[1:] else ():
            note(f"{label} {text}.")
        raise _no_answer(found, branch, releases)
    if events[-1].kind == "reverted":
        note("The change was reverted on main, and has not landed again.")
    fields: dict[str, object] = {
        "pull_request": number or clone.message_of(commit).pull_request,
        "in_newest_nightly": branch.cuts[-1] in set(events[0].nightlies) - reverted,
        "history": [
            {"event": event.kind, "commit": event.commit, "first_nightly": event.first_nightly}
            for event in events
        ],
    }
    rows = [("Pull request", f"#{number}, merged as {commit}")] if number is not None else []
    rows += _event_rows(events) if events[1:] else []
    _show_containing(found, releases, form, fields, rows, has_variant=bool(selection.variants))


def _event_rows(events: list[Event]) -> list[tuple[str, str]]:
    rows = []
    for event in events:
        day = event.first_nightly
        when = f"before the nightly of {day}" if day else "with no nightly since"
        rows.append((_EVENTS[event.kind], f"in {event.commit[:12]}, {when}"))
    return rows


def _show_nightlies(days: NightlyCommits, form: str) -> None:
    nightly, main = days[first := min(days)]
    if form == "json":
        print_json({"date": first, "nightly": nightly, "main": main, "dates": sorted(days)})
    else:
        rows = [(str(day), one.nightly or "", one.main or "not known") for day, one in days.items()]
        print_lines(align([("NIGHTLY OF", "NIGHTLY BRANCH", "MAIN"), *rows]))


def _show_branch(branch: Branch, form: str) -> None:
    first, last = branch.days
    if form == "json":
        print_json({"commits": len(branch.cuts), "from": first, "to": last})
    else:
        print_lines([f"Read {count(len(branch.cuts), 'nightly commit')}, {first} to {last}."])
    if branch.clone.is_shallow:
        note(f"The clone is shallow, so older ones are missing. Try: {branch.clone.fetch_command}")


def _show_day(day: dt.date, found: DayCommits, form: str) -> None:
    nightly, main = found.commits
    if found.was_cut_twice:
        note("The branch was cut twice that day, and this is the later; --online asks a wheel.")
    if not nightly and found.absence and found.absence.is_certain:
        raise NotFoundError(f"No torch was built on {day}, and no commit is known for it.")
    if not nightly:
        raise CannotTellError(
            f"Cannot tell: no commit is known for {day}. Read a wheel with --online,"
            f" or an up-to-date clone: {PROGRAM} commits --repo PATH"
        )
    if form == "json":
        print_json({"date": day, "nightly": nightly, "main": main})
    else:
        print_lines(align([("nightly branch", nightly), ("main", main or "not known")]))
    if not main:
        note(f"main's commit is in that commit's title. Try: {PROGRAM} commits --repo PATH")


def _no_answer(found: Containing | NotContained, branch: Branch, releases: Releases) -> Exception:
    """Make the error that says why no nightly can be named."""
    commit, clone = found.commit[:12], branch.clone
    update = (
        "Name a whole clone with --repo." if clone.is_current else f"Try: {clone.fetch_command}"
    )
    if releases.first:
        note(f"It is in release {_describe(releases.first)}.")
    if isinstance(found, NotContained):
        message = f"nightly up to {branch.days.last} has {commit}"
        if found.is_certain:
            return NotFoundError(f"No {message}.")
        return CannotTellError(
            f"Cannot tell: no {message} in this clone, but it is shallow or may be out of date."
            f" {update}"
        )
    return CannotTellError(
        f"Cannot tell: the nightly of {found.first.day} has {commit}, but this clone lacks"
        f" the history to show that none before it does. {update}"
    )


def _show_containing(
    found: Containing,
    releases: Releases,
    form: str,
    more_fields: dict[str, object],
    more_rows: list[tuple[str, str]],
    *,
    has_variant: bool,
) -> None:
    day, nightly, main = found.first
    bound = " or earlier" if found.or_earlier else ""
    if bound:
        note(f"The branch dates no nightly before {day}, so the first is of that day or earlier.")
    if found.is_unverified:
        note(f"The set of {found.first_installable} is unverified; --online reads what it can.")
    if found.earlier:
        reason, step = reason_of(found.earlier), advice(found.earlier.remedy)
        note(f"An earlier one may install: {reason}. {step}")
    if releases.doubt:
        what = "whether a lower release has it" if releases.first else "which release has it"
        note(f"Cannot tell {what}: {releases.doubt}")
    if form == "json":
        print_json(
            {
                "commit": found.commit,
                "date": day,
                "first_nightly": day,
                "or_earlier": found.or_earlier,
                "nightly": nightly,
                "main": main,
                "first_installable": found.first_installable,
                **more_fields,
                **_release_fields(releases),
            }
        )
    else:
        rows = [("First nightly", f"{day}{bound}"), ("nightly branch", nightly), ("main", main)]
        if has_variant:
            installs = f"{found.first_installable}{bound}" if found.first_installable else None
            rows.append(("First that installs", installs or "none known"))
        print_lines(align([*rows, *more_rows, *_release_rows(releases)]))
    if not has_variant:
        note("Add --variant to learn the first one that installs.")


def _describe(found: Tagged) -> str:
    return f"{found.tag.version}, {_PROOFS[found.step.proof].format(found.step.commit[:12])}"


def _release_rows(releases: Releases) -> list[tuple[str, str]]:
    first, candidate, reverted, newest, doubt = releases
    if first:
        rows = [("First release", _describe(first))]
    elif doubt or not newest:
        rows = [("First release", "cannot tell")]
    else:
        rows = [("First release", f"none up to {newest.version}, the clone's highest")]
    if candidate and not first:
        rows.append(("First candidate", _describe(candidate)))
    if reverted:
        rows.append(("Reverted in", f"{reverted.tag.version}, by {reverted.step.commit[:12]}"))
    return rows


def _release_fields(releases: Releases) -> dict[str, object]:
    first, candidate, reverted, newest, doubt = releases
    return {
        "first_release": first and first.tag.version,
        "release_commit": first and first.step.commit,
        "release_proof": first and first.step.proof,
        "release_is_certain": not doubt,
        "first_candidate": candidate and candidate.tag.version,
        "reverted_in": reverted and reverted.tag.version,
        "newest_release": newest and newest.version,
    }
