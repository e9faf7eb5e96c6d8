"""Map nightlies to PyTorch commits.

HASH finds the nightly that a commit belongs to, and --date looks a day up.
--repo reads the nightly branch of a local clone into the catalog.
--contains finds the first nightly and the first release that have a commit.
"""

from __future__ import annotations

import argparse
import datetime as dt

from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.commands.commits.nightlies import (
    Branch,
    Containing,
    DayCommits,
    NightlyCommits,
    NotContained,
    commits_on,
    first_containing,
    nightlies_of_commit,
    read_branch,
)
from crawler.commands.commits.releases import Proof, Releases, Tagged, first_release
from crawler.model.absence import PROGRAM, advice
from crawler.model.errors import CannotTellError, InputError, NotFoundError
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


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--repo", metavar="PATH", help="a clone of pytorch/pytorch")
    exclusive = parser.add_mutually_exclusive_group()
    parser.add_argument(
        "hash", nargs="?", metavar="HASH", help="a git_version, or a commit of main"
    )
    parser.add_argument("--from", dest="start", metavar="DAY", help="where --online looks for HASH")
    parser.add_argument("--to", dest="end", metavar="DAY", help="likewise")
    exclusive.add_argument("--date", metavar="DAY", help="show that nightly's commits")
    exclusive.add_argument("--contains", metavar="REV", help="a commit; needs --repo")
    options.add_packages_and_variants(parser)
    options.add_pythons_and_platforms(parser)
    options.add_online(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, selection = options.settings_from(arguments), options.selection_from(arguments)
    form, commit, revision = arguments.format, arguments.hash, arguments.contains
    if commit is not None and revision is not None:
        raise InputError("give HASH or --contains, not both")
    if arguments.repo is None and arguments.date is None and commit is None:
        raise InputError("give HASH, --date DAY, --repo PATH, or --repo PATH with --contains REV")
    branch = None
    if arguments.repo is not None:
        branch = read_branch(settings, arguments.repo, must_store=revision is None)
    if commit is not None and (days := nightlies_of_commit(settings, selection, commit)):
        _show_nightlies(days, form)
    elif branch and (revision := revision if commit is None else commit) is not None:
        found = first_containing(settings, selection, branch, revision)
        releases = first_release(branch.clone, found.commit)
        _show_containing(
            _require(found, branch, releases), releases, form, has_variant=bool(selection.variants)
        )
    elif commit is not None:
        reading = (
            "" if settings.online else " For a git_version, --online reads it from the wheels."
        )
        raise CannotTellError(
            f"Cannot tell: no nightly in the catalog is known by {commit}.{reading}"
            f" For any commit, name a PyTorch clone with --repo PATH."
        )
    elif selection.first and arguments.date is not None:
        _show_day(selection.first, commits_on(settings, selection, selection.first), form)
    elif branch:
        _show_branch(branch, form)
    return 0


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


def _require(found: Containing | NotContained, branch: Branch, releases: Releases) -> Containing:
    """Return a certain answer, or raise the error that says why there is none."""
    if isinstance(found, Containing) and found.is_certain:
        return found
    commit, update = found.commit[:12], f"Try: {branch.clone.fetch_command}"
    if releases.first:
        note(f"It is in release {_describe(releases.first)}.")
    if isinstance(found, NotContained):
        message = f"nightly up to {branch.days.last} has {commit}"
        if found.is_certain:
            raise NotFoundError(f"No {message}.")
        raise CannotTellError(
            f"Cannot tell: no {message} in this clone, but it is shallow or may be out of date."
            f" {update}"
        )
    raise CannotTellError(
        f"Cannot tell: the nightly of {found.first.day} has {commit}, but this clone lacks"
        f" the history to show that none before it does. {update}"
    )


def _show_containing(
    found: Containing, releases: Releases, form: str, *, has_variant: bool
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
                **_release_fields(releases),
            }
        )
    else:
        rows = [("First nightly", f"{day}{bound}"), ("nightly branch", nightly), ("main", main)]
        if has_variant:
            installs = f"{found.first_installable}{bound}" if found.first_installable else None
            rows.append(("First that installs", installs or "none known"))
        print_lines(align([*rows, *_release_rows(releases)]))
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
